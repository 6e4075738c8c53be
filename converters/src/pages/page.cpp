#include "pages/page.h"

#include <fmt/format.h>

#include <cmath>

#include "analysis/secret_text.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "converters/pages.h"
#include "io/output_file.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::string_view opening = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --ink: #1c2128; --muted: #5c6570; --rule: #d5d9df; --paper: #fff }
@media (prefers-color-scheme: dark) { :root { --ink: #e6e9ed; --muted: #a3acb8; --rule: #434a55; --paper: #1b1e23 } }
body { max-width: 1000px; margin: 2em auto; padding: 0 1em; font: 15px/1.45 system-ui, sans-serif;
       color: var(--ink); background: var(--paper); overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.8em }
.warning { border-left: 4px solid #d55e00; padding: .4em .8em; background: #d55e0018 }
table { border-collapse: collapse; width: 100%; margin: .8em 0; font-size: 14px }
th, td { text-align: left; vertical-align: top; padding: .2em .6em; border-bottom: 1px solid var(--rule) }
th { color: var(--muted); font-weight: 600; white-space: nowrap }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
svg { display: block; width: 100%; margin: .8em 0; font-size: 12px }
svg text { fill: var(--ink); pointer-events: none } svg .muted { fill: var(--muted) } svg .on-tile { fill: #000 }
svg .rule { stroke: var(--rule) } svg .tile { stroke: var(--paper) } svg .frame { fill: var(--rule); stroke: var(--paper); stroke-width: 3 }
</style>
)";

}  // namespace

std::string escaped(std::string_view text) {
  std::string blanked(text);
  for (const std::string_view secret : credentials_in(text, ""))
    blanked = replace_all(blanked, secret, "(blanked)");
  std::string out;
  for (const char byte : printable(blanked)) {
    if (std::string_view("&<>\"'").find(byte) == std::string_view::npos) {
      out += byte;
    } else {
      out += fmt::format("&#{};", static_cast<int>(byte));
    }
  }
  return out;
}

std::string number_text(std::optional<double> number) {
  return !number ? "" : std::isnan(*number) ? "nan" : fmt::format("{:.4g}", *number);
}

Page::Page(std::string_view title)
    : html_(fmt::format("{0}<title>{1}</title>\n<h1>{1}</h1>\n", opening, escaped(title))) {}

void Page::add_heading(std::string_view text) { html_ += fmt::format("<h2>{}</h2>\n", escaped(text)); }

void Page::add_paragraph(std::string_view text) { html_ += fmt::format("<p>{}</p>\n", escaped(text)); }

void Page::add_warning(std::string_view text) {
  html_ += fmt::format("<p class=\"warning\">{}</p>\n", escaped(text));
}

void Page::add(const Markup& figure) { html_ += figure.html; }

void Page::add_table(std::string_view alignment, const Row& header, const std::vector<Row>& rows) {
  if (rows.empty()) return;
  const auto add_row = [&](std::string_view tag, const Row& cells) {
    html_ += "<tr>";
    for (std::size_t column = 0; column < alignment.size(); ++column) {
      html_ += fmt::format("<{0}{1}>{2}</{0}>", tag, alignment[column] == '>' ? " class=\"number\"" : "",
                           column < cells.size() ? escaped(cells[column]) : "");
    }
    html_ += "</tr>\n";
  };
  constexpr std::size_t most_rows = 2000;
  html_ += "<table>\n";
  add_row("th", header);
  for (std::size_t row = 0; row < std::min(rows.size(), most_rows); ++row) add_row("td", rows[row]);
  html_ += "</table>\n";
  if (rows.size() > most_rows)
    add_paragraph(fmt::format("And {} more, which --json lists.", format_count(rows.size() - most_rows)));
}

std::string Page::finish() && { return std::move(html_) + "</html>\n"; }

void check_page_destination(const std::filesystem::path& path, bool overwrite) {
  // So that `--html a.pt b.pt --force` cannot cost a checkpoint.
  if (!is_one_of(lower_case(path.extension().string()), {".html", ".htm"}))
    throw Error(path, "it is no name for a page", Hint{"end it with .html"});
  check_writable(path, overwrite);
}

void save_page(std::string_view page, const std::filesystem::path& path, bool overwrite) {
  check_page_destination(path, overwrite);
  OutputFile file(path, overwrite);
  file.write(0, page);
  file.commit();
}

}  // namespace ckpt
