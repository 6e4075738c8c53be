#include "app/welcome_page.h"

#include <QApplication>
#include <QBoxLayout>
#include <QPainter>
#include <QPushButton>

#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {

WelcomePage::WelcomePage(const QList<QAction*>& ways) : recent_(new QVBoxLayout) {
  auto* icon = new QLabel;
  icon->setPixmap(QApplication::windowIcon().pixmap(88));
  auto* buttons = new QHBoxLayout;
  buttons->addStretch();
  for (QAction* way : ways) buttons->addWidget(button_for(way));
  buttons->addStretch();
  recent_->setSpacing(0);

  auto* column = new QVBoxLayout(this);
  column->setSpacing(12);
  column->addStretch(2);
  for (QLabel* label : {
           icon,
           plain_label("Drop a checkpoint here", 1.8, QFont::DemiBold),
           plain_label("See where its bytes went, and write a smaller one. Drop two to compare them, or a "
                       "folder of runs."),
           muted(plain_label("PyTorch, fairseq, safetensors, GGUF, Hugging Face folders, packs and more. No "
                             "code from a file is run.")),
       }) {
    column->addWidget(label, 0, Qt::AlignHCenter);
  }
  column->addLayout(buttons);
  column->addSpacing(12);
  column->addLayout(recent_);
  column->addStretch(3);
}

void WelcomePage::show_recent(const QStringList& paths) {
  clear(recent_);
  if (!paths.empty()) recent_->addWidget(muted(plain_label("Recent")), 0, Qt::AlignHCenter);
  for (const QString& path : paths) {
    auto* button = named("recent", new QPushButton(path_caption(path, fontMetrics())));
    button->setFlat(true);
    button->setCursor(Qt::PointingHandCursor);
    connect(button, &QPushButton::clicked, this, [this, path] { emit recent_chosen(path); });
    recent_->addWidget(button, 0, Qt::AlignHCenter);
  }
}

void WelcomePage::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(palette().mid(), 2, Qt::DashLine));
  painter.drawRoundedRect(rect().adjusted(24, 24, -24, -12), 14, 14);
}

}  // namespace ckpt::gui
