#include "support/text.h"

#include <QStringList>
#include <algorithm>

#include "ckpt/text.h"
#include "ckpt/warning.h"

namespace ckpt::gui {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, std::ranges::find_if_not(text, is_digit) - text.begin());
  text.remove_prefix(digits.size());
  return digits;
}

char folded(char letter) {
  return letter == '/'                    ? '.'
         : letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a')
                                          : letter;
}

}  // namespace

QString shown(std::string_view text) {
  constexpr std::size_t longest = 4000;
  const QString start = QString::fromStdString(printable(text.substr(0, longest)));
  return text.size() > longest ? start + "…" : start;
}

QString shown_lines(const std::vector<std::string>& lines) {
  QStringList all;
  for (const std::string& line : lines) all << shown(line);
  return all.join('\n');
}

QString shown_warnings(const std::vector<std::string>& warnings) {
  QStringList all;
  for (const std::string& warning : warnings) all << shown(warning_sentence(warning));
  return all.join('\n');
}

QString plain_tooltip(const QString& text) {
  return text.isEmpty() ? text : "<p style='white-space:pre-wrap'>" + text.toHtmlEscaped() + "</p>";
}

QString capitalised(QString text) {
  if (!text.isEmpty()) text[0] = text[0].toUpper();
  return text;
}

QString bytes_text(std::uint64_t bytes) { return shown(format_bytes(bytes)); }
QString count_text(std::uint64_t count) { return shown(format_count(count)); }
QString count_text(std::uint64_t count, std::string_view noun) { return shown(format_count(count, noun)); }
QString number_text(double number) { return QString::number(number, 'g', 4); }

QString percent_text(std::uint64_t part, std::uint64_t whole) {
  const double percent = 100 * fraction(part, whole);
  return part > 0 && percent < 0.05 ? "<0.1%" : QString::number(percent, 'f', 1) + '%';
}

double fraction(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::filesystem::path to_path(const QString& text) { return text.toStdString(); }
QString from_path(const std::filesystem::path& path) { return QString::fromStdString(path.string()); }

bool natural_less(std::string_view left, std::string_view right) {
  while (!left.empty() && !right.empty()) {
    if (is_digit(left.front()) && is_digit(right.front())) {
      const std::string_view first = take_digits(left);
      const std::string_view second = take_digits(right);
      if (first != second) return std::pair(first.size(), first) < std::pair(second.size(), second);
    } else {
      if (left.front() != right.front()) return left.front() < right.front();
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return !right.empty();
}

Filter::Filter(const QString& words) {
  for (const QString& word : words.split(' ', Qt::SkipEmptyParts)) {
    std::string& letters = words_.emplace_back(word.toStdString());
    std::ranges::transform(letters, letters.begin(), folded);
  }
}

bool Filter::matches(std::initializer_list<std::string_view> texts) const {
  return std::ranges::all_of(words_, [&](const std::string& word) {
    return std::ranges::any_of(texts, [&](std::string_view text) {
      return !std::ranges::search(text, word, {}, [](char letter) { return folded(letter); }).empty();
    });
  });
}

}  // namespace ckpt::gui
