#include "io/text_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/foreign_files.h"
#include "io/tar_reader.h"

namespace ckpt {
namespace {

constexpr unsigned text_block_bytes = 1 << 20;
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";

/// What a file that should be text is instead, and what to do about it.
std::optional<std::string> explain_impostor(std::string_view head) {
  head = head.substr(0, head_bytes);
  if (starts_like_tar(head)) return "it is a tar archive; unpack it with `tar -xf`";
  if (head.starts_with("PK\x03\x04")) return "it is a zip archive; unpack it with `unzip`";
  if (auto foreign = explain_foreign_file(head)) return foreign;
  // ASCII in UTF-16 would pass for UTF-8.
  if (head.find('\0') < head.find_first_of("\r\n"))
    return "its first line holds a NUL byte, as UTF-16 and binary data do; convert text to UTF-8 with iconv";
  return std::nullopt;
}

/// Where the last whole line ends. A CR at the very end may be half of a CR LF.
std::size_t end_of_whole_lines(std::string_view text, std::size_t searched) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  const std::size_t ending = text.substr(searched).find_last_of("\r\n");
  return ending == std::string_view::npos ? 0 : searched + ending + 1;
}

}  // namespace

TextFile::TextFile(std::filesystem::path path) : path_(std::move(path)), file_(nullptr, gzclose) {
  if (path_ == "-") return;
  file_.reset(gzopen(path_.c_str(), "rbe"));
  if (!file_) throw Error(path_, fmt::format("cannot open it: {}", std::strerror(errno)));
  gzbuffer(file_.get(), text_block_bytes / 8);
}

bool TextFile::read_more(std::string& text) {
  const std::size_t start = text.size();
  text.resize(start + text_block_bytes);
  const ssize_t count = file_ ? gzread(file_.get(), &text[start], text_block_bytes)
                              : read(STDIN_FILENO, &text[start], text_block_bytes);
  int status = count < 0 ? Z_ERRNO : Z_OK;
  if (file_) gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(path_, fmt::format("cannot read it: {}", std::strerror(errno)));
  if (status != Z_OK) throw Error(path_, "its gzip data is damaged or truncated; fetch the file again");
  text.resize(start + count);
  return count > 0;
}

std::optional<TextBlock> TextFile::next_block() {
  TextBlock block{std::exchange(unfinished_line_, {}), next_line_};
  for (std::size_t searched = block.text.size(); read_more(block.text); searched = block.text.size()) {
    if (std::exchange(at_start_, false)) {
      if (block.text.starts_with(byte_order_mark)) block.text.erase(0, byte_order_mark.size());
      if (const auto explanation = explain_impostor(block.text)) throw Error(path_, *explanation);
    }
    if (const std::size_t end = end_of_whole_lines(block.text, searched)) {
      unfinished_line_ = block.text.substr(end);
      block.text.resize(end);
      break;
    }
  }
  if (block.text.empty()) return std::nullopt;
  next_line_ += std::ranges::count(block.text, '\n');
  return block;
}

void TextFile::check_encoding(const TextBlock& block) const {
  const std::string valid = valid_utf8(block.text);
  if (valid.size() == block.text.size()) return;
  const auto bad = std::ranges::mismatch(block.text, valid).in1;
  throw Error(path_, fmt::format("line {} is not UTF-8 (byte 0x{:02x}); convert the file with iconv",
                                 block.first_line + std::count(block.text.begin(), bad, '\n'),
                                 static_cast<unsigned char>(*bad)));
}

void read_lines(const std::filesystem::path& path,
                const std::function<void(std::string_view, std::int64_t)>& visit) {
  TextFile file(path);
  std::int64_t seen = 0;
  std::int64_t visited = 0;
  while (const auto block = file.next_block()) {
    file.check_encoding(*block);
    for_each_line(block->text, [&](std::string_view line, bool) {
      ++seen;
      if (line.find_first_not_of(" \t\f\v") == line.npos) return;
      while (++visited < seen) visit("", visited);
      visit(line, seen);
    });
  }
}

}  // namespace ckpt
