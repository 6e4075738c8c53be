#include "settings/settings_page.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QLineEdit>

#include "support/table.h"
#include "support/text.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

constexpr std::size_t longest_value = 1000;

FactList::Facts facts_of(const std::vector<Dimension>& dimensions) {
  FactList::Facts facts;
  for (const auto& [name, actual, stored, preset] : dimensions) {
    QStringList remarks;
    if (stored && stored != actual) remarks << QString("the settings say %1").arg(*stored);
    if (preset && preset != actual) remarks << "the preset has " + count_text(*preset);
    facts.emplace_back(shown(name),
                       count_text(actual) + (remarks.empty() ? "" : "   (" + remarks.join("; ") + ')'));
  }
  return facts;
}

}  // namespace

SettingsPage::SettingsPage()
    : dimensions_(named("dimensions", new FactList)),
      no_dimensions_(new Paragraph),
      batch_(named("batch", new Paragraph)),
      disagreements_(new Banner(colours::orange, false)),
      everything_(named("everything", new QCheckBox("Every stored &value"))),
      table_(named("settings", new Table({{"Setting", 52}, {"Value"}}))) {
  auto* dimensions = new Card("Dimensions, from the tensors");
  dimensions->body()->addWidget(dimensions_);
  dimensions->body()->addWidget(muted(no_dimensions_));
  dimensions->body()->addStretch();
  auto* batch = new Card("Batch");
  batch->body()->addWidget(batch_);
  batch->body()->addStretch();
  auto* summary = new QHBoxLayout;
  summary->addWidget(dimensions, 1);
  summary->addWidget(batch, 1);

  QLineEdit* filter = filter_box("Search settings and values");
  auto* stored = new Card;
  stored->heading()->addWidget(filter, 1);
  stored->heading()->addWidget(everything_);
  stored->body()->addWidget(table_);

  auto* page = new QVBoxLayout(this);
  page->setSpacing(10);
  page->addLayout(summary);
  page->addWidget(disagreements_);
  page->addWidget(stored, 1);

  connect(filter, &QLineEdit::textChanged, table_, &Table::set_filter);
  connect(everything_, &QCheckBox::toggled, this, &SettingsPage::show_table);
}

void SettingsPage::show_document(const DocumentPtr& document) {
  const bool is_known = document && document_ && document->file == document_->file;
  document_ = document;
  if (is_known) return;
  show_table();
  if (!document) return;
  const Configuration& configuration = document->file->configuration;
  dimensions_->show_facts(facts_of(configuration.dimensions));
  dimensions_->setHidden(configuration.dimensions.empty());
  no_dimensions_->show_text(configuration.dimensions.empty() ? "The names of its tensors reveal none." : "");
  batch_->setText(configuration.batch ? shown_lines(configuration.batch->explanation)
                                      : "It does not say how it was batched.");
  batch_->setForegroundRole(configuration.batch ? QPalette::WindowText : QPalette::PlaceholderText);
  disagreements_->show_text(shown_lines(configuration.disagreements));
}

void SettingsPage::show_table() {
  if (!document_) {
    table_->show_rows({});
    return;
  }
  const Configuration& configuration = document_->file->configuration;
  const bool all = everything_->isChecked();
  const std::shared_ptr<const std::vector<Setting>> rows(document_,
                                                         all ? &configuration.all : &configuration.settings);
  table_->show_rows({
      rows->size(),
      [rows](std::size_t row, int column) {
        return Table::Cell{column == 0 ? (*rows)[row].key : repr((*rows)[row].value, longest_value)};
      },
      [rows](std::size_t row) { return (*rows)[row].key + ' ' + repr((*rows)[row].value, longest_value); },
      configuration.all.empty() ? "It stores nothing but tensors."
                                : "It has no well-known settings. “Every stored value” shows the rest.",
  });
}

}  // namespace ckpt::gui
