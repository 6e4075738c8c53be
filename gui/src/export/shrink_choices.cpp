#include "export/shrink_choices.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>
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

ShrinkChoices::ShrinkChoices(const Document& document, const RewriteOptions& preset, QFormLayout* form)
    : QObject(form),
      has_ema_(document.has(Role::ema)),
      ema_may_be_read_(std::ranges::any_of(
          document.inspection.sections,
          [](const SectionSize& section) { return section.role == Role::ema && section.is_model; })),
      dtype_(named("dtype", new QComboBox)),
      tie_(named("tie", new QCheckBox("&Tie equal weights, to store them once"))),
      drop_optimizer_(
          named("drop_optimizer", drop_box("Drop the &optimizer state", document, Role::optimizer))),
      drop_ema_(named("drop_ema", drop_box("Drop the E&MA copy", document, Role::ema))),
      scrub_(named("scrub", new QCheckBox("Remove &paths and user names"))),
      use_ema_(named("use_ema", new QCheckBox("&Use the EMA values as the weights"))) {
  for (const DTypeChoice& choice : dtype_choices) dtype_->addItem(choice.text);
  choose(document, preset);
  refresh();
  form->addRow("&Weights", dtype_);
  form->addRow("", tie_);
  form->addRow("Training state", drop_optimizer_);
  form->addRow("", drop_ema_);
  form->addRow("", use_ema_);
  form->addRow("Settings", scrub_);

  connect(this, &ShrinkChoices::changed, this, &ShrinkChoices::refresh);
  connect(dtype_, &QComboBox::currentIndexChanged, this, &ShrinkChoices::changed);
  for (QCheckBox* box : {tie_, drop_optimizer_, drop_ema_, use_ema_, scrub_})
    connect(box, &QCheckBox::clicked, this, &ShrinkChoices::changed);
}

void ShrinkChoices::choose(const Document& document, const RewriteOptions& preset) {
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

void ShrinkChoices::refresh() {
  drop_ema_->setEnabled(has_ema_ && drop_optimizer_->isChecked());
  if (!drop_optimizer_->isChecked()) drop_ema_->setChecked(false);
}

RewriteOptions ShrinkChoices::options() const {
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
  return options;
}

}  // namespace ckpt::gui
