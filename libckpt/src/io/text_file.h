#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ckpt {

/// Whole lines of a file.
struct TextBlock {
  std::string text;
  /// Counts line feeds only, as editors do.
  std::int64_t first_line = 1;
};

/// Reads UTF-8 text, plain or gzipped, a block at a time. A byte-order mark is dropped.
class TextFile {
 public:
  /// The path `-` stands for standard input, whose lines are passed on as they arrive.
  explicit TextFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::optional<TextBlock> next_block();
  /// Throws, naming the line, unless `block` is UTF-8. Any thread may call it.
  void check_encoding(const TextBlock& block) const;

 private:
  /// Appends more of the file to `text`. False at its end.
  bool read_more(std::string& text);

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string unfinished_line_;
  std::int64_t next_line_ = 1;
  bool at_start_ = true;
};

/// Calls `visit(line, ends_in_lone_cr)`. As in Python, LF, CR LF and CR each end a line.
template <typename Visit>
void for_each_line(std::string_view text, Visit&& visit) {
  std::size_t feed = text.find('\n');
  for (std::size_t start = 0; start < text.size();) {
    if (feed < start) feed = text.find('\n', start);
    std::string_view line = text.substr(start, feed - start);
    line = line.substr(0, line.find('\r'));
    const std::string_view ending = text.substr(start + line.size(), 2);
    visit(line, ending.starts_with('\r') && ending != "\r\n");
    start += line.size() + (ending == "\r\n" ? 2 : 1);
  }
}

/// Calls `visit(line, number)` for each line of a file but the blank ones at its end.
void read_lines(const std::filesystem::path& path,
                const std::function<void(std::string_view, std::int64_t)>& visit);

}  // namespace ckpt
