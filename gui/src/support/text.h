#pragma once

#include <QString>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt::gui {

/// Text from a file or from the library, with control characters escaped, and cut short if it is huge.
QString shown(std::string_view text);
QString shown_lines(const std::vector<std::string>& lines);
/// Without their codes, which are for scripts.
QString shown_warnings(const std::vector<std::string>& warnings);
/// Qt guesses whether a tooltip is rich text. This is one that shows `text` as it is.
QString plain_tooltip(const QString& text);
QString capitalised(QString text);

QString bytes_text(std::uint64_t bytes);
QString count_text(std::uint64_t count);
QString count_text(std::uint64_t count, std::string_view noun);
QString number_text(double number);
QString percent_text(std::uint64_t part, std::uint64_t whole);
/// 0 if `whole` is.
double fraction(std::uint64_t part, std::uint64_t whole);

std::filesystem::path to_path(const QString& text);
QString from_path(const std::filesystem::path& path);

/// Orders `layers.2` before `layers.10`.
bool natural_less(std::string_view left, std::string_view right);

/// Words that must all occur, in any order. Case does not count, and `/` is the same as `.`.
class Filter {
 public:
  explicit Filter(const QString& words = {});

  /// Each word may be in any of the texts.
  bool matches(std::initializer_list<std::string_view> texts) const;
  bool is_empty() const { return words_.empty(); }

 private:
  std::vector<std::string> words_;
};

}  // namespace ckpt::gui
