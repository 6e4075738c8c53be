#include "export/export_form.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDoubleSpinBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QTabBar>
#include <array>

#include "ckpt/url.h"
#include "converters/quantize.h"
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
    {"Convert", "converted",
     "Write the same values in another format, such as safetensors, or GGUF for llama.cpp."},
    {"Merge", "merged", "Bake a LoRA adapter into the weights."},
    {"Quantize", "", "Store the matrices in fewer bits, and measure the error."},
    {"Dequantize", "dequantized", "Replace the codes and scales by the values that they stand for."},
    {"Pack", "", "Store every byte exactly, in less room. ckpt reads a pack in place."},
    {"Unpack", "unpacked", "Give back what was packed, byte for byte."},
});

std::filesystem::path path_in(const QLineEdit* box) { return concealed(to_path(box->text())); }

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
      type_(named("type", new QComboBox)),
      keep_(named("keep", new QLineEdit)),
      importance_(named("importance", new QLineEdit)),
      decoded_dtype_(named("decoded_dtype", new QComboBox)),
      adapter_(named("adapter", new QLineEdit)),
      scale_(named("scale", new QDoubleSpinBox)),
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
    if (task == Task::pack) return !is_pack && !is_url(input.path);
    if (task == Task::dequantize)
      return input.document &&
             std::ranges::any_of(input.document->file->tensors.rows(), &TensorRow::is_quantized);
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

  add_quantize_rows();

  decoded_dtype_->addItems({"float16", "bfloat16", "float32"});
  form_->addRow("&Dtype", decoded_dtype_);
  show_rows_for({Task::dequantize});

  scale_->setRange(0, 16);
  scale_->setSingleStep(0.1);
  scale_->setValue(1);
  scale_->setPrefix("× ");
  scale_->setToolTip("Multiplies the LoRA");
  add_path_row(form_, "&Adapter", adapter_, {scale_, folder_button(adapter_)});
  show_rows_for({Task::shrink, Task::convert, Task::merge, Task::quantize, Task::dequantize});

  base_->setPlaceholderText("Optional: the model that it was finetuned from, which the pack will then need");
  add_path_row(form_, "Base &model", base_, {file_button(base_), folder_button(base_)});
  show_rows_for({Task::pack});

  for (const QLineEdit* box : {keep_, importance_, adapter_, base_})
    connect(box, &QLineEdit::textChanged, this, &ExportForm::changed);
  for (const QComboBox* box : {type_, decoded_dtype_})
    connect(box, &QComboBox::currentIndexChanged, this, &ExportForm::changed);
  connect(scale_, &QDoubleSpinBox::valueChanged, this, &ExportForm::changed);
}

void ExportForm::add_quantize_rows() {
  for (const auto& [name, format] : quantization_types()) type_->addItem(shown(name), shown(format));
  connect(type_, &QComboBox::currentIndexChanged, this, &ExportForm::suggest_output);
  keep_->setPlaceholderText("Optional: globs of the weights to leave as they are, with spaces between");
  importance_->setPlaceholderText("Optional, for GGUF: what llama-imatrix wrote");
  form_->addRow("&Type", type_);
  form_->addRow("&Keep", keep_);
  add_path_row(form_, "&Importance", importance_, {file_button(importance_)});
  show_rows_for({Task::quantize});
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
  show_rows_for({Task::shrink, Task::convert, Task::merge, Task::dequantize});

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
  adapter_->setPlaceholderText(task() == Task::merge ? "The folder that PEFT has saved"
                                                     : "Optional: a LoRA to merge first");
  format_->setCurrentIndex(0);
  suggest_output();
  refresh();
  emit changed();
}

void ExportForm::suggest_output() {
  std::filesystem::path name = name_.tagged(task_texts.at(tasks_->currentIndex()).tag);
  if (task() == Task::pack) name = name_.packed();
  if (task() == Task::quantize) {
    const auto format =
        std::ranges::find(formats_, type_->currentData().toString().toStdString(), &OutputFormat::name);
    name = name_.with_extension(name_.tagged(type_->currentText().toStdString()), format->extension);
  }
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

QString ExportForm::missing() const {
  if (task() == Task::merge && adapter_->text().isEmpty()) return "Choose the adapter";
  return output_->text().isEmpty() ? "Say where to save it" : "";
}

ExportRequest ExportForm::request() const {
  ExportRequest request{.task = task(),
                        .input = input_,
                        .output = to_path(output_->text()),
                        .save = {.format = format_->currentData().toString().toStdString(),
                                 .overwrite = replace_->isChecked()}};
  if (task() == Task::pack) request.base = path_in(base_);
  if (task() == Task::pack || task() == Task::unpack) return request;
  request.adapter = path_in(adapter_);
  request.adapter_scale = scale_->value();
  if (task() == Task::shrink) request.rewrite = shrink_->options();
  if (task() == Task::dequantize)
    request.rewrite.dtype = dtype_named(decoded_dtype_->currentText().toStdString());
  if (task() == Task::quantize) {
    request.quantize = {.type = type_->currentText().toStdString(),
                        .importance_matrix = path_in(importance_)};
    for (const QString& glob : keep_->text().split(' ', Qt::SkipEmptyParts))
      request.quantize.keep.push_back(glob.toStdString());
    request.save.format = type_->currentData().toString().toStdString();
  }
  return request;
}

}  // namespace ckpt::gui
