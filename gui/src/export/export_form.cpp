#include "export/export_form.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QTabBar>
#include <array>

#include "export/shrink_choices.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

struct TaskText {
  const char* title;
  /// For the output's name.
  const char* tag;
  const char* about;
};

/// In the order of Task.
constexpr auto task_texts = std::to_array<TaskText>({
    {"Shrink", "small", "Drop what only training needs, and store the weights once and in 16 bits."},
    {"Convert", "converted", "Write the same values in another format."},
    {"Pack", "", "Store every byte exactly, in less room. ckpt reads a pack in place."},
    {"Unpack", "unpacked", "Give back what was packed, byte for byte."},
});

/// A button that fills the box with the path that `ask` gets from the user.
QPushButton* browse_button(const QString& text, QLineEdit* box, const std::function<QString()>& ask) {
  auto* button = new QPushButton(text);
  button->setAutoDefault(false);
  QObject::connect(button, &QPushButton::clicked, box, [box, ask] {
    if (const QString path = ask(); !path.isEmpty()) box->setText(path);
  });
  return button;
}

QPushButton* folder_button(QLineEdit* box) {
  return browse_button("Folder…", box, [box] {
    return QFileDialog::getExistingDirectory(box, {}, box->text(), QFileDialog::DontResolveSymlinks);
  });
}

QPushButton* file_button(QLineEdit* box) {
  return browse_button("File…", box, [box] {
    return QFileDialog::getOpenFileName(box, {}, box->text(), {}, nullptr, QFileDialog::DontResolveSymlinks);
  });
}

void add_path_row(QFormLayout* form, const QString& title, QLineEdit* box, const QWidgetList& controls) {
  auto* row = new QHBoxLayout;
  row->setSpacing(8);
  row->addWidget(box, 1);
  for (QWidget* control : controls) row->addWidget(control);
  auto* label = new QLabel(title);
  label->setBuddy(box);
  form->addRow(label, row);
}

}  // namespace

ExportForm::ExportForm(const ExportInput& input, const RewriteOptions& preset)
    : input_(input.path),
      name_(input),
      formats_(output_formats()),
      tasks_(named("tasks", new QTabBar)),
      about_(new Paragraph),
      form_(new QFormLayout),
      base_(named("base", new QLineEdit)),
      format_(named("format", new QComboBox)),
      output_(named("output", new QLineEdit(from_path(name_.packed())))),
      replace_(named("replace", new QCheckBox("It exists: &replace it"))) {
  auto* column = new QVBoxLayout(this);
  column->setContentsMargins({});
  column->setSpacing(10);
  column->addWidget(tasks_);
  column->addWidget(muted(about_));
  column->addLayout(form_);
  form_->setSpacing(6);
  form_->setHorizontalSpacing(14);
  form_->setFieldGrowthPolicy(QFormLayout::ExpandingFieldsGrow);
  add_tabs(input);
  add_task_rows(input, preset);
  add_output_rows();
  show_task();
  connect(tasks_, &QTabBar::currentChanged, this, &ExportForm::show_task);
}

Task ExportForm::task() const { return static_cast<Task>(tasks_->currentIndex()); }

void ExportForm::add_tabs(const ExportInput& input) {
  const bool is_pack = input.document && input.document->file->pack;
  const auto applies = [&](Task task) {
    if (task == Task::pack) return !is_pack && !is_remote(input.path);
    return task == Task::unpack ? is_pack : input.document != nullptr;
  };
  tasks_->setExpanding(false);
  for (const TaskText& text : task_texts) tasks_->addTab(text.title);
  tasks_->setCurrentIndex(static_cast<int>(input.document ? Task::shrink : Task::pack));
  for (int index = 0; index < tasks_->count(); ++index)
    tasks_->setTabVisible(index, applies(static_cast<Task>(index)));
}

void ExportForm::add_task_rows(const ExportInput& input, const RewriteOptions& preset) {
  if (input.document) {
    shrink_ = new ShrinkChoices(*input.document, preset, form_);
    connect(shrink_, &ShrinkChoices::changed, this, &ExportForm::changed);
    show_rows_for({Task::shrink});
  }

  base_->setPlaceholderText("Optional: the model that it was finetuned from, which the pack will then need");
  add_path_row(form_, "B&ase", base_, {file_button(base_), folder_button(base_)});
  connect(base_, &QLineEdit::textChanged, this, &ExportForm::changed);
  show_rows_for({Task::pack});
}

void ExportForm::add_output_rows() {
  format_->addItem("As the name implies");
  for (const OutputFormat& format : formats_) {
    format_->addItem(shown(format.name), shown(format.name));
    format_->setItemData(format_->count() - 1, plain_tooltip(shown(format.description)), Qt::ToolTipRole);
  }
  form_->addRow("&Format", format_);
  connect(format_, &QComboBox::currentIndexChanged, this, &ExportForm::match_extension);
  connect(format_, &QComboBox::currentIndexChanged, this, &ExportForm::changed);
  show_rows_for({Task::shrink, Task::convert});

  QPushButton* browse = browse_button("&Browse…", output_, [this] {
    return QFileDialog::getSaveFileName(this, "Save As", output_->text(), {}, nullptr,
                                        QFileDialog::DontConfirmOverwrite);
  });
  add_path_row(form_, "&Save as", output_, {replace_, browse});
  connect(replace_, &QCheckBox::clicked, this, &ExportForm::changed);
  connect(output_, &QLineEdit::textChanged, this, [this] {
    // Consent to replace one file is none to replace another.
    replace_->setChecked(false);
    refresh();
    emit changed();
  });
}

void ExportForm::show_rows_for(const std::vector<Task>& tasks) {
  row_tasks_.resize(form_->rowCount(), tasks);
}

void ExportForm::show_task() {
  about_->setText(task_texts.at(tasks_->currentIndex()).about);
  for (int row = 0; const std::vector<Task>& tasks : row_tasks_)
    form_->setRowVisible(row++, std::ranges::count(tasks, task()) > 0);
  format_->setCurrentIndex(0);
  suggest_output();
  refresh();
  emit changed();
}

void ExportForm::suggest_output() {
  const std::filesystem::path name =
      task() == Task::pack ? name_.packed() : name_.tagged(task_texts.at(tasks_->currentIndex()).tag);
  // It stays in the folder that the user may have chosen.
  output_->setText(from_path(to_path(output_->text()).replace_filename(name.filename())));
}

void ExportForm::match_extension() {
  if (format_->currentIndex() == 0) return;
  output_->setText(from_path(
      name_.with_extension(to_path(output_->text()), formats_[format_->currentIndex() - 1].extension)));
}

void ExportForm::refresh() { replace_->setHidden(!QFileInfo::exists(output_->text())); }

bool ExportForm::needs_consent() const { return !replace_->isHidden() && !replace_->isChecked(); }

QString ExportForm::missing() const { return output_->text().isEmpty() ? "Say where to save it." : ""; }

ExportRequest ExportForm::request() const {
  ExportRequest request{.task = task(),
                        .input = input_,
                        .output = to_path(output_->text()),
                        .save = {.format = format_->currentData().toString().toStdString(),
                                 .overwrite = replace_->isChecked()}};
  if (task() == Task::shrink) request.rewrite = shrink_->options();
  if (task() == Task::pack) request.base = to_path(base_->text());
  return request;
}

}  // namespace ckpt::gui
