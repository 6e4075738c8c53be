#pragma once

#include <QDialog>
#include <QTimer>
#include <memory>

#include "converters/runs.h"

class QCheckBox;
class QComboBox;
class QPushButton;
class QSpinBox;

namespace ckpt::gui {

class Banner;
class Job;
class Paragraph;
class Table;

/// `ckpt clean`: each choice gives a new plan, and the button carries out exactly the one that is on show.
class CleanDialog : public QDialog {
  Q_OBJECT

 public:
  CleanDialog(std::filesystem::path folder, QWidget* parent);

  /// While it is cleaning, this stops that instead.
  void reject() override;
  bool may_have_changed_files() const { return has_acted_; }

 private:
  QWidget* make_form();
  QLayout* make_button_row();
  CleanOptions options() const;
  void choices_changed();
  void make_plan();
  void carry_out();
  void show_plan(std::shared_ptr<const CleanPlan> plan);
  void show_failure(const QString& headline, const QString& message);
  void refresh_controls();

  std::filesystem::path folder_;
  /// Null while the choices have none.
  std::shared_ptr<const CleanPlan> plan_;
  bool has_acted_ = false;
  Job* planning_;
  Job* cleaning_;
  QTimer delay_;

  QCheckBox* removes_;
  QSpinBox* keep_last_;
  QSpinBox* keep_best_;
  QSpinBox* keep_every_;
  QCheckBox* strips_;
  QComboBox* direction_;
  QComboBox* order_;
  QWidget* form_;
  Paragraph* outcome_;
  Banner* error_;
  Banner* warnings_;
  Table* items_;
  QPushButton* close_;
  QPushButton* clean_;
};

}  // namespace ckpt::gui
