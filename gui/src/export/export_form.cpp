#include "export/export_form.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <array>

#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

struct DTypeChoice {
  const char* text;
  std::optional<DType> dtype;
  bool only_if_smaller;
};

constexpr auto dtype_choices = std::to_array<DTypeChoice>({
    {"As they are", std::nullopt, false},
    {"16 bits, where that changes only how they are stored", DType::float16, true},
    {"float16", DType::float16, false},
    {"bfloat16", DType::bfloat16, false},
});

QCheckBox* drop_box(const QString& text, const Document& document, Role role) {
  auto* box = new QCheckBox(text + " (" +
                            (document.has(role) ? bytes_text(document.bytes_of(role)) : "it has none") + ')');
  box->setEnabled(document.has(role));
  return box;
}

}  // namespace

ExportForm::ExportForm(const Document& document, const RewriteOptions& preset)
    : input_(document.path()),
      has_ema_(document.has(Role::ema)),
      ema_may_be_read_(std::ranges::any_of(
          document.inspection.sections,
          [](const SectionSize& section) { return section.role == Role::ema && section.is_model; })),
      formats_(output_formats()),
      dtype_(named("dtype", new QComboBox)),
      tie_(named("tie", new QCheckBox("&Tie equal weights, to store them once"))),
      drop_optimizer_(
          named("drop_optimizer", drop_box("Drop the &optimizer state", document, Role::optimizer))),
      drop_ema_(named("drop_ema", drop_box("Drop the E&MA copy", document, Role::ema))),
      scrub_(named("scrub", new QCheckBox("Remove &paths and user names"))),
      use_ema_(named("use_ema", new QCheckBox("&Use the EMA values as the weights"))),
      format_(named("format", new QComboBox)),
      output_(named("output", new QLineEdit(from_path(small_name_for(document.checkpoint.source))))),
      replace_(named("replace", new QCheckBox("It exists: &replace it"))) {
  for (const DTypeChoice& choice : dtype_choices) dtype_->addItem(choice.text);
  format_->addItem("As the name implies");
  for (const OutputFormat& format : formats_) {
    format_->addItem(shown(format.name), shown(format.name));
    format_->setItemData(format_->count() - 1, plain_tooltip(shown(format.description)), Qt::ToolTipRole);
  }
  choose(document, preset);
  lay_out();
  refresh();

  const auto announce = [this] {
    refresh();
    emit changed();
  };
  for (QCheckBox* box : {tie_, drop_optimizer_, drop_ema_, use_ema_, scrub_, replace_})
    connect(box, &QCheckBox::clicked, this, announce);
  connect(format_, &QComboBox::currentIndexChanged, this, &ExportForm::match_extension);
  for (QComboBox* box : {dtype_, format_}) connect(box, &QComboBox::currentIndexChanged, this, announce);
  // Consent to replace one file is none to replace another.
  connect(output_, &QLineEdit::textChanged, replace_, [this] { replace_->setChecked(false); });
  connect(output_, &QLineEdit::textChanged, this, announce);
}

void ExportForm::choose(const Document& document, const RewriteOptions& preset) {
  const auto choice = std::ranges::find_if(dtype_choices, [&](const DTypeChoice& each) {
    return each.dtype == preset.dtype &&
           (each.dtype != DType::float16 || each.only_if_smaller == preset.only_if_smaller);
  });
  dtype_->setCurrentIndex(static_cast<int>(choice - dtype_choices.begin()));
  tie_->setChecked(preset.tie);
  drop_optimizer_->setChecked(preset.drop_optimizer || (has_ema_ && !document.has(Role::optimizer)));
  drop_ema_->setChecked(has_ema_ && (ema_may_be_read_ ? preset.drop_any_ema : preset.drop_ema));
  drop_ema_->setToolTip(ema_may_be_read_ ? "The model's loader may read it in place of the weights"
                                         : "It stays if the optimizer state does, since resuming needs both");
  scrub_->setChecked(preset.scrub);
  use_ema_->setChecked(preset.use_ema);
  use_ema_->setEnabled(has_ema_);
}

void ExportForm::lay_out() {
  auto* browse_button = new QPushButton("&Browse…");
  browse_button->setAutoDefault(false);
  connect(browse_button, &QPushButton::clicked, this, &ExportForm::browse);
  auto* destination = new QHBoxLayout;
  destination->setSpacing(8);
  destination->addWidget(output_, 1);
  destination->addWidget(replace_);
  destination->addWidget(browse_button);
  auto* destination_label = new QLabel("&Save as");
  destination_label->setBuddy(output_);

  auto* form = new QFormLayout(this);
  form->setContentsMargins({});
  form->setHorizontalSpacing(14);
  form->setFieldGrowthPolicy(QFormLayout::ExpandingFieldsGrow);
  form->addRow("&Weights", dtype_);
  form->addRow("", tie_);
  form->addRow("Training state", drop_optimizer_);
  form->addRow("", drop_ema_);
  form->addRow("", use_ema_);
  form->addRow("Settings", scrub_);
  form->addRow("&Format", format_);
  form->addRow(destination_label, destination);
}

void ExportForm::refresh() {
  drop_ema_->setEnabled(has_ema_ && drop_optimizer_->isChecked());
  if (!drop_optimizer_->isChecked()) drop_ema_->setChecked(false);
  replace_->setHidden(!QFileInfo::exists(output_->text()));
}

bool ExportForm::needs_consent() const { return !replace_->isHidden() && !replace_->isChecked(); }

ExportRequest ExportForm::request() const {
  const DTypeChoice& choice = dtype_choices.at(dtype_->currentIndex());
  const bool only_strips =
      !choice.dtype && !tie_->isChecked() && !scrub_->isChecked() && drop_optimizer_->isChecked();
  RewriteOptions options = only_strips ? strip_options() : shrink_options();
  options.dtype = choice.dtype;
  options.only_if_smaller = choice.only_if_smaller;
  options.tie = tie_->isChecked();
  options.drop_optimizer = drop_optimizer_->isChecked();
  options.drop_ema = options.drop_optimizer && (!has_ema_ || ema_may_be_read_ || drop_ema_->isChecked());
  options.drop_any_ema = ema_may_be_read_ && drop_ema_->isChecked();
  options.scrub = scrub_->isChecked();
  options.use_ema = use_ema_->isChecked();
  return {input_,
          to_path(output_->text()),
          options,
          {.format = format_->currentData().toString().toStdString(), .overwrite = replace_->isChecked()}};
}

void ExportForm::match_extension() {
  if (format_->currentIndex() == 0) return;
  std::filesystem::path path = to_path(output_->text());
  // The end of a folder's name, as in `model.small` or `llama-3.2-small`, is no extension to replace.
  if (!path.extension().string().ends_with("small")) path.replace_extension();
  output_->setText(from_path(path += formats_[format_->currentIndex() - 1].extension));
}

void ExportForm::browse() {
  const QString path = QFileDialog::getSaveFileName(this, "Save As", output_->text(), {}, nullptr,
                                                    QFileDialog::DontConfirmOverwrite);
  if (!path.isEmpty()) output_->setText(path);
}

}  // namespace ckpt::gui
