#include "overview/overview_page.h"

#include <QBoxLayout>
#include <QPushButton>
#include <QScrollArea>

#include "charts/bar_chart.h"
#include "charts/stacked_bar.h"
#include "ckpt/diff.h"
#include "support/text.h"
#include "support/theme.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

Card* figure(const char* name, const QString& title, const QString& value, const QString& remark) {
  auto* card = new Card;
  auto* number = named(name, new Paragraph(value));
  number->setFont(scaled(number->font(), 1.8, QFont::DemiBold));
  card->body()->setSpacing(0);
  card->body()->addWidget(muted(plain_label(title)));
  card->body()->addWidget(number);
  card->body()->addWidget(muted(new Paragraph(remark)));
  card->body()->addStretch();
  return card;
}

QString title_of(const Finding& finding) {
  return finding.code == "dtype" ? "Weights wider than their values need"
                                 : capitalised(shown(describe_code(finding.code)));
}

QString action_for(const Finding& finding) {
  if (finding.code.ends_with("duplicates")) return "Tie…";
  if (finding.code == "dtype") return "Cast…";
  if (finding.code == "credentials" || finding.code == "home_paths") return "Remove…";
  return finding.code == "optimizer" || finding.code == "ema" ? "Strip…" : "Compact…";
}

QWidget* rule() {
  auto* line = new QWidget;
  line->setFixedHeight(1);
  line->setBackgroundRole(QPalette::Mid);
  line->setAutoFillBackground(true);
  return line;
}

std::vector<StackedBar::Part> section_parts(const Inspection& inspection) {
  std::vector<StackedBar::Part> parts;
  for (const SectionSize& section : inspection.sections) {
    QStringList remark;
    if (section.name != name_of(section.role)) remark << shown(name_of(section.role));
    for (const auto& [dtype, bytes] : section.by_dtype) remark << shown(dtype);
    parts.push_back(
        {shown(section.name), remark.join(", "), section.bytes, colours::of_section(parts.size())});
  }
  return parts;
}

std::vector<StackedBar::Part> dtype_parts(const Document& document) {
  std::vector<StackedBar::Part> parts;
  parts.reserve(document.inspection.by_dtype.size());
  for (const auto& [dtype, bytes] : document.inspection.by_dtype)
    parts.push_back({shown(dtype), {}, bytes, document.file->dtype_colours.at(dtype)});
  std::ranges::stable_sort(parts, std::greater(), &StackedBar::Part::bytes);
  return parts;
}

std::vector<BarChart::Bar> largest_modules(const Inspection& inspection) {
  std::vector<BarChart::Bar> bars;
  for (const auto& [section, name, bytes] : inspection.modules) {
    const auto home = std::ranges::find(inspection.sections, section, &SectionSize::name);
    const bool is_ambiguous = std::ranges::count(inspection.modules, name, &ModuleSize::name) > 1;
    bars.push_back({shown(name.empty()   ? section
                          : is_ambiguous ? section + '/' + name
                                         : name),
                    static_cast<double>(bytes), bytes_text(bytes),
                    count_text(bytes, "byte") + " in " + shown(section),
                    colours::of_section(home - inspection.sections.begin())});
  }
  return bars;
}

}  // namespace

OverviewPage::OverviewPage(QAction* read_values)
    : read_values_(read_values),
      figures_(new QHBoxLayout),
      warnings_(new Banner(colours::orange, false)),
      sections_(named("sections", new StackedBar("By section"))),
      dtypes_(new StackedBar("By dtype")),
      modules_(new BarChart("Largest parts")),
      findings_(new QVBoxLayout) {
  auto* charts = new QVBoxLayout;
  charts->addWidget(sections_->in_card());
  charts->addWidget(dtypes_->in_card());
  charts->addWidget(modules_->in_card(), 1);

  auto* findings = new Card("Findings");
  auto* shrink = named("shrink", new QPushButton("Shrink…"));
  shrink->setToolTip("Open the export with everything chosen: strip, tie, and store in 16 bits");
  connect(shrink, &QPushButton::clicked, this, [this] { emit fix_chosen(shrink_options()); });
  findings->heading()->addWidget(shrink);
  findings->body()->addLayout(findings_);
  findings->body()->addStretch();
  findings_->setSpacing(10);

  auto* columns = new QHBoxLayout;
  columns->addLayout(charts, 1);
  columns->addWidget(findings, 1);

  auto* content = new QWidget;
  auto* rows = new QVBoxLayout(content);
  rows->setSpacing(10);
  rows->addWidget(warnings_);
  rows->addLayout(figures_);
  rows->addLayout(columns, 1);

  auto* page = new QVBoxLayout(this);
  page->setContentsMargins({});
  page->addWidget(scrolling(content));
}

void OverviewPage::show_document(const Document& document) {
  warnings_->show_text(shown_warnings(document.checkpoint().source.warnings));
  show_figures(document);
  show_charts(document);
  show_findings(document);
}

void OverviewPage::show_figures(const Document& document) {
  const Inspection& inspection = document.inspection;
  const Source& source = document.checkpoint().source;
  // The `files` of a pack are itself and its base.
  const std::size_t files = document.file->pack ? source.folder.size() : source.files.size();
  clear(figures_);
  for (Card* card : {
           figure("file_size", document.file->pack ? "Unpacked size" : "File size",
                  bytes_text(inspection.file_bytes),
                  count_text(inspection.file_bytes, "byte") +
                      (files > 1 ? " in " + count_text(files, "file") : "")),
           figure(
               "parameters", "Parameters", count_text(inspection.parameters),
               document.depth == Depth::values ? "in distinct weights" : "at most: copies may be among them"),
           figure("tensors", "Tensors", count_text(document.file->tensors.rows().size()),
                  "in " + count_text(inspection.sections.size(), "section")),
           figure("layout", "Layout", shown(inspection.layout), "stored as " + shown(inspection.format)),
       }) {
    figures_->addWidget(card, 1);
  }
  if (const auto& pack = document.file->pack) {
    figures_->addWidget(
        figure("packed", "In its pack", bytes_text(pack->bytes),
               percent_text(pack->bytes, pack->unpacked_bytes) + " of " + bytes_text(pack->unpacked_bytes) +
                   (pack->base ? "; needs its base " + shown(pack->base->name) : "")),
        1);
  }
}

void OverviewPage::show_charts(const Document& document) {
  const auto with_overhead = [&](std::vector<StackedBar::Part> parts) {
    const std::uint64_t files = document.inspection.other_file_bytes;
    if (files > 0) parts.push_back({"other files", shown(describe_code("files")), files, colours::grey});
    parts.push_back({"overhead", shown(describe_code("overhead")), document.inspection.overhead_bytes - files,
                     colours::grey});
    return parts;
  };
  sections_->show_parts(with_overhead(section_parts(document.inspection)));
  dtypes_->show_parts(with_overhead(dtype_parts(document)));
  modules_->show_bars(largest_modules(document.inspection),
                      document.inspection.modules.empty() ? "It holds no tensors." : "");
}

void OverviewPage::show_findings(const Document& document) {
  clear(findings_);
  const Inspection& inspection = document.inspection;
  for (const Finding& finding : inspection.findings) {
    findings_->addWidget(rule());
    findings_->addWidget(make_finding(finding));
  }
  if (!inspection.unconfirmed.empty()) {
    findings_->addWidget(rule());
    findings_->addWidget(
        named("unconfirmed", muted(new Paragraph("Not known until its values have been read:\n" +
                                                 shown_lines(inspection.unconfirmed)))));
    findings_->addWidget(named("read_values", button_for(read_values_)), 0, Qt::AlignLeft);
  } else if (inspection.findings.empty()) {
    findings_->addWidget(muted(new Paragraph(
        "Nothing here is wasted: no optimizer state, no extra copies, no needlessly wide weights." +
        QString(inspection.by_dtype.contains("float32")
                    ? " Shrink can still round float32 weights to 16 bits, and says how far that moves them."
                    : ""))));
  }
}

QWidget* OverviewPage::make_finding(const Finding& finding) {
  auto* title = new Paragraph(title_of(finding));
  title->setFont(scaled(font(), 1, QFont::DemiBold));
  auto* heading = new QHBoxLayout;
  heading->setSpacing(10);
  heading->addWidget(title, 1);
  if (finding.bytes > 0)
    heading->addWidget(
        plain_label((finding.fix ? "saves " : "") + bytes_text(finding.bytes), 1, QFont::DemiBold));
  if (finding.fix) {
    auto* button = named(("fix_" + finding.code).c_str(), new QPushButton(action_for(finding)));
    button->setToolTip("Open the export with this fix chosen");
    connect(button, &QPushButton::clicked, this, [this, fix = *finding.fix] { emit fix_chosen(fix); });
    heading->addWidget(button);
  }

  auto* entry = new QWidget;
  auto* rows = new QVBoxLayout(entry);
  rows->setContentsMargins({});
  rows->setSpacing(2);
  rows->addLayout(heading);
  rows->addWidget(muted(new Paragraph(shown(finding.message))));
  if (!finding.fix && !finding.command.empty()) rows->addWidget(new Paragraph(shown(finding.command)));
  return entry;
}

}  // namespace ckpt::gui
