#include "export/export_dialog.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QPushButton>
#include <QScrollArea>

#include "charts/waterfall.h"
#include "ckpt/url.h"
#include "export/export_form.h"
#include "support/job.h"
#include "support/job_bar.h"
#include "support/text.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

QString describe(const CastOutcome& cast) {
  const QString dtype = shown(name_of(cast.dtype));
  if (cast.tensors == 0) return QString("No weight is cast to %1.").arg(dtype);
  const QString what = QString("The cast of %1 to %2").arg(count_text(cast.tensors, "weight"), dtype);
  if (cast.max_error == 0) return what + " loses nothing.";
  return QString("%1 rounds by at most %2, in %3.")
      .arg(what, number_text(cast.max_error), shown(cast.max_error_path));
}

QPushButton* button(const char* name, const QString& text) {
  auto* result = named(name, new QPushButton(text));
  result->setAutoDefault(false);
  return result;
}

}  // namespace

ExportDialog::ExportDialog(ExportInput input, const RewriteOptions& preset, QWidget* parent)
    : QDialog(parent),
      input_(std::move(input)),
      predicting_(new Job(this)),
      writing_(new Job(this)),
      form_(new ExportForm(input_, preset)),
      size_(named("size", plain_label({}, 1.3, QFont::DemiBold))),
      notes_(named("export_notes", new Paragraph)),
      warnings_(new Banner(colours::orange, false)),
      error_(named("export_error", new Banner(colours::vermilion, false))),
      waterfall_(named("steps", new Waterfall("What the export saves"))),
      command_(named("command", new Paragraph)),
      compare_(button("compare_result", "Compare with the Original")),
      close_(button("close", "Close")),
      export_(button("export", "&Export")) {
  setWindowTitle("Export " + short_name(input_.path));
  auto* column = new QVBoxLayout(this);
  column->setSpacing(10);
  column->addWidget(form_);
  column->addWidget(make_outcome_card(), 1);
  column->addLayout(make_command_row());
  column->addLayout(make_button_row());
  resize(780, 720);

  delay_.setSingleShot(true);
  delay_.setInterval(120);
  connect(&delay_, &QTimer::timeout, this, &ExportDialog::predict);
  connect(form_, &ExportForm::changed, this, &ExportDialog::choices_changed);
  connect(writing_, &Job::running_changed, this, &ExportDialog::refresh_controls);
  connect(writing_, &Job::stopped, this, [this] { size_->setText("Cancelled. Nothing was written."); });
  for (const Job* job : {predicting_, writing_})
    connect(job, &Job::failed, this,
            [this](const QString& message) { show_message("It cannot be exported like this", message); });
  choices_changed();
}

QWidget* ExportDialog::make_outcome_card() {
  auto* content = new QWidget;
  auto* column = new QVBoxLayout(content);
  column->setContentsMargins({});
  column->addWidget(error_);
  column->addWidget(warnings_);
  column->addWidget(waterfall_, 1);
  column->addWidget(muted(notes_));

  auto* card = new Card;
  card->heading()->addWidget(size_, 1);
  card->heading()->addWidget(waterfall_->save_button());
  card->body()->addWidget(scrolling(content));
  return card;
}

QLayout* ExportDialog::make_command_row() {
  QFont fixed = font();
  fixed.setFamilies({"monospace"});
  fixed.setStyleHint(QFont::Monospace);
  command_->setFont(fixed);
  QPushButton* copy = button("copy", "&Copy Command");
  connect(copy, &QPushButton::clicked, this,
          [this] { QApplication::clipboard()->setText(command_->text()); });
  auto* row = new QHBoxLayout;
  row->addWidget(command_, 1);
  row->addWidget(copy, 0, Qt::AlignTop);
  return row;
}

QLayout* ExportDialog::make_button_row() {
  auto* progress = new JobBar({writing_});
  export_->setDefault(true);
  connect(progress, &JobBar::cancel_requested, writing_, &Job::request_stop);
  connect(export_, &QPushButton::clicked, this, &ExportDialog::write);
  connect(close_, &QPushButton::clicked, this, &ExportDialog::reject);
  connect(compare_, &QPushButton::clicked, this, [this] {
    emit compare_requested(input_.path, form_->request().output);
    accept();
  });
  auto* row = new QHBoxLayout;
  row->addWidget(progress, 1);
  row->addStretch();
  for (QPushButton* each : {compare_, close_, export_}) row->addWidget(each);
  return row;
}

void ExportDialog::reject() {
  if (writing_->is_running()) {
    writing_->request_stop();
  } else {
    QDialog::reject();
  }
}

void ExportDialog::choices_changed() {
  is_written_ = false;
  predicting_->abandon();
  delay_.start();
  size_->setText("Working out the size…");
  error_->show_text({});
  command_->setText(form_->missing().isEmpty() ? QString::fromStdString(form_->request().command()) : "");
  refresh_controls();
}

void ExportDialog::predict() {
  if (!form_->missing().isEmpty()) return show_message(form_->missing());
  // A dry run may read every weight.
  if (is_url(input_.path)) return show_message("Exporting downloads it, and only then is the size known");
  predicting_->start(
      "Predicting",
      [request = form_->request(), document = input_.document](Progress& progress) {
        return request.predict(document ? &document->checkpoint() : nullptr, progress);
      },
      [this](const SaveReport& report) { show_report(report); });
}

void ExportDialog::write() {
  delay_.stop();
  predicting_->abandon();
  error_->show_text({});
  size_->setText("Writing…");
  writing_->start(
      "Exporting", [request = form_->request()](Progress& progress) { return request.run(progress); },
      [this](const SaveReport& report) {
        is_written_ = true;
        show_report(report);
      });
}

void ExportDialog::show_report(const SaveReport& report) {
  size_->setText(QString("%1 %2%3 as %4, %5 of the original")
                     .arg(report.dry_run ? "Will write" : "Wrote", report.is_estimate ? "about " : "",
                          bytes_text(report.output_bytes), shown(report.format),
                          percent_text(report.output_bytes, report.input_bytes)));
  std::vector<Share> changes = report.steps;
  for (Share& step : changes) step.bytes = -step.bytes;
  waterfall_->show_change({"Original", report.input_bytes}, changes, {"Export", report.output_bytes});
  notes_->show_text(
      ((report.cast ? describe(*report.cast) + '\n' : QString()) + shown_lines(report.notes)).trimmed());
  const QString obstacle = report.dry_run && form_->needs_consent()
                               ? "That name is taken. Choose another, or agree to replace what is there.\n"
                               : "";
  warnings_->show_text((obstacle + shown_warnings(report.warnings)).trimmed());
}

void ExportDialog::show_message(const QString& headline, const QString& error) {
  size_->setText(headline);
  error_->show_text(error);
  waterfall_->clear();
  notes_->show_text({});
  warnings_->show_text({});
}

void ExportDialog::refresh_controls() {
  const bool is_writing = writing_->is_running();
  form_->setEnabled(!is_writing);
  if (!is_writing && !is_written_) form_->refresh();
  export_->setEnabled(!is_writing && !is_written_ && !form_->needs_consent() && form_->missing().isEmpty());
  close_->setHidden(is_writing);
  compare_->setVisible(is_written_ && input_.document);
}

}  // namespace ckpt::gui
