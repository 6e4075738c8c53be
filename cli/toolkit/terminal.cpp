#include "terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "ckpt/text.h"

namespace ckpt::cli {
namespace {

bool is_terminal() {
  static const bool terminal = ::isatty(STDOUT_FILENO) != 0;
  return terminal;
}

std::size_t line_width() {
  constexpr std::size_t widest = 100;
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col >= 40
             ? std::min<std::size_t>(size.ws_col, widest)
             : widest;
}

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void put(std::FILE* stream, const std::string& line) { std::fputs((line + '\n').c_str(), stream); }

std::string with_aligned_unit(const std::string& size) { return size.ends_with(" B") ? size + "  " : size; }

}  // namespace

void print_line(std::string_view text) { put(stdout, printable(text)); }

void print_heading(std::string_view text) {
  const bool bold = is_terminal() && std::getenv("NO_COLOR") == nullptr;
  put(stdout, fmt::format("\n{}{}{}", bold ? "\x1b[1m" : "", printable(text), bold ? "\x1b[0m" : ""));
}

void print_paragraph(std::string_view text, std::size_t indent) {
  const std::size_t room = line_width() - indent;
  while (!text.empty()) {
    std::size_t end = text.size() <= room ? text.size() : text.rfind(' ', room);
    if (end == text.npos) end = std::min(text.find(' '), text.size());
    print_line(std::string(indent, ' ').append(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void print_warning(std::string_view text) {
  std::fflush(stdout);
  put(stderr, "ckpt: warning: " + printable(text));
}

void print_error(std::string_view text) { put(stderr, "ckpt: " + printable(text)); }

void print_error_line(std::string_view text) { put(stderr, printable(text)); }

std::string bar(double share, std::size_t width) {
  constexpr std::array eighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto length =
      static_cast<std::size_t>(std::lround(std::clamp(share, 0.0, 1.0) * 8 * static_cast<double>(width)));
  std::string cells;
  for (std::size_t cell = 0; cell < length / 8; ++cell) cells += "█";
  return cells + eighths[length % 8];
}

std::string size_cell(std::uint64_t bytes) { return with_aligned_unit(format_bytes(bytes)); }

std::string signed_size_cell(std::int64_t bytes) { return with_aligned_unit(format_signed_bytes(bytes)); }

std::string number_cell(std::optional<double> number) {
  return !number ? "-" : std::isnan(*number) ? "nan" : fmt::format("{:.4g}", *number);
}

Table::Table(std::string alignment, std::vector<std::string> header)
    : alignment_(std::move(alignment)), header_rows_(header.empty() ? 0 : 1) {
  if (!header.empty()) add(std::move(header));
}

void Table::add(std::vector<std::string> cells, double share) {
  for (std::string& cell : cells) cell = printable(cell);
  cells.resize(alignment_.size());
  rows_.push_back({std::move(cells), share});
}

void Table::print(std::size_t most_rows) const {
  const std::size_t body_rows = rows_.size() - header_rows_;
  const std::span shown = std::span(rows_).first(header_rows_ + std::min(body_rows, most_rows));
  // One very long cell should not push all the other rows apart.
  constexpr std::size_t widest_column = 90;
  std::vector<std::size_t> widths(alignment_.size());
  for (const Row& row : shown) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      if (const std::size_t width = width_of(row.cells[column]); width <= widest_column)
        widths[column] = std::max(widths[column], width);
    }
  }
  for (const Row& row : shown) {
    std::string line;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const std::string& cell = row.cells[column];
      const std::string padding(widths[column] - std::min(widths[column], width_of(cell)), ' ');
      line += "  " + (alignment_[column] == '>' ? padding + cell : cell + padding);
    }
    if (is_terminal()) line += "  " + bar(row.share, 20);
    put(stdout, line.erase(line.find_last_not_of(' ') + 1));
  }
  if (body_rows > most_rows)
    print_line(fmt::format("  and {} more; --all lists them", format_count(body_rows - most_rows)));
}

}  // namespace ckpt::cli
