#include "support/job_bar.h"

#include <QBoxLayout>
#include <QProgressBar>
#include <QPushButton>

#include "support/job.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {

JobBar::JobBar(std::vector<Job*> jobs)
    : jobs_(std::move(jobs)), label_(plain_label()), bar_(new QProgressBar) {
  bar_->setFixedSize(180, 10);
  bar_->setTextVisible(false);
  auto* cancel = named("cancel", new QPushButton("Cancel"));
  cancel->setAutoDefault(false);
  cancel->setToolTip("Esc");
  connect(cancel, &QPushButton::clicked, this, &JobBar::cancel_requested);

  auto* row = new QHBoxLayout(this);
  row->setContentsMargins({});
  row->addWidget(label_, 1);
  row->addWidget(bar_);
  row->addWidget(cancel);

  timer_.setInterval(100);
  connect(&timer_, &QTimer::timeout, this, &JobBar::refresh);
  for (const Job* job : jobs_) connect(job, &Job::running_changed, this, &JobBar::refresh);
  hide();
}

void JobBar::refresh() {
  const auto running = std::ranges::find_if(jobs_, &Job::is_running);
  setVisible(running != jobs_.end());
  if (running == jobs_.end()) {
    timer_.stop();
    return;
  }
  timer_.start();
  const auto [stage, done, total, is_syncing] = (*running)->snapshot();
  constexpr int steps = 1000;
  const QString text = (*running)->title() + (*stage != '\0' ? QString(": ") + stage : QString()) + "…";
  label_->setText(fontMetrics().elidedText(text, Qt::ElideMiddle, 380));
  bar_->setMaximum(total > 0 ? steps : 0);
  bar_->setValue(static_cast<int>(steps * std::min(1.0, fraction(done, total))));
}

}  // namespace ckpt::gui
