#pragma once

#include <QDialog>
#include <QTimer>

#include "export/export_request.h"
#include "export/output_name.h"

class QLabel;

namespace ckpt::gui {

class Banner;
class ExportForm;
class Job;
class Paragraph;
class Waterfall;

/// Writes a smaller or converted copy of a checkpoint, and shows beforehand what will come of it.
class ExportDialog : public QDialog {
  Q_OBJECT

 public:
  ExportDialog(ExportInput input, const RewriteOptions& preset, QWidget* parent);

  /// While it writes, this cancels the writing instead of closing.
  void reject() override;

 signals:
  void compare_requested(const std::filesystem::path& input, const std::filesystem::path& output);

 private:
  QWidget* make_outcome_card();
  QLayout* make_command_row();
  QLayout* make_button_row();

  void choices_changed();
  void predict();
  void write();
  void show_report(const SaveReport& report);
  /// In place of a report.
  void show_message(const QString& headline, const QString& error = {});
  void refresh_controls();

  ExportInput input_;
  Job* predicting_;
  Job* writing_;
  /// Lets typing settle before a prediction starts.
  QTimer delay_;
  bool is_written_ = false;

  ExportForm* form_;
  QLabel* size_;
  Paragraph* notes_;
  Banner* warnings_;
  Banner* error_;
  Waterfall* waterfall_;
  Paragraph* command_;
  QPushButton* compare_;
  QPushButton* close_;
  QPushButton* export_;
};

}  // namespace ckpt::gui
