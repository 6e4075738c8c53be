#pragma once

#include <QWidget>

#include "export/export_request.h"
#include "export/output_name.h"

class QCheckBox;
class QComboBox;
class QFormLayout;
class QLineEdit;
class QTabBar;

namespace ckpt::gui {

class Paragraph;
class ShrinkChoices;

/// The choices of an export, with a tab for each task. It allows only those that a `ckpt` command can make
/// too.
class ExportForm : public QWidget {
  Q_OBJECT

 public:
  ExportForm(const ExportInput& input, const RewriteOptions& preset);

  ExportRequest request() const;
  /// What the user has yet to say, or nothing.
  QString missing() const;
  /// True if the output is in the way, and the user has not agreed to replace it.
  bool needs_consent() const;
  /// Looks again at whether the output exists.
  void refresh();

 signals:
  void changed();

 private:
  Task task() const;
  void add_tabs(const ExportInput& input);
  void add_task_rows(const ExportInput& input, const RewriteOptions& preset);
  void add_output_rows();
  /// The rows since the last call belong to these tasks.
  void show_rows_for(const std::vector<Task>& tasks);
  void show_task();
  void suggest_output();
  void match_extension();

  std::filesystem::path input_;
  OutputName name_;
  std::vector<OutputFormat> formats_;
  /// For each row of the form.
  std::vector<std::vector<Task>> row_tasks_;
  QTabBar* tasks_;
  Paragraph* about_;
  QFormLayout* form_;
  ShrinkChoices* shrink_ = nullptr;
  QLineEdit* base_;
  QComboBox* format_;
  QLineEdit* output_;
  QCheckBox* replace_;
};

}  // namespace ckpt::gui
