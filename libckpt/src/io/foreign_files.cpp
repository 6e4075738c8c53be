#include "io/foreign_files.h"

#include <array>

#include "support/strings.h"

namespace ckpt {

std::optional<std::string> explain_foreign_file(std::string_view head) {
  using namespace std::string_view_literals;
  constexpr auto signatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs.", "a Git LFS pointer, not the file that it stands for; run `git lfs pull`"},
      {"/annex/objects/", "a git-annex pointer, not the file that it stands for; run `git annex get`"},
      {"\x1f\x8b",
       "compressed with gzip; unpack it with `tar -xzf` if it is a .tar.gz, or else with `gunzip`"},
      {"BZh", "compressed with bzip2; unpack it with `tar -xjf` if it is a .tar.bz2, or else with `bunzip2`"},
      {"\xfd"
       "7zXZ\0"sv,
       "compressed with xz; unpack it with `tar -xJf` if it is a .tar.xz, or else with `unxz`"},
      {"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it with `unzstd`"},
      {"7z\xbc\xaf\x27\x1c", "a 7-Zip archive; unpack it with `7z x`"},
      {"\x04\x22\x4d\x18", "compressed with LZ4; unpack it with `unlz4`"},
      {"Rar!\x1a\x07", "a RAR archive; unpack it with `unrar x`"},
  });
  for (const auto& [signature, explanation] : signatures) {
    if (head.starts_with(signature)) return "it is " + std::string(explanation);
  }
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  const std::string text = lower_case(head.substr(std::min(head.size(), head.find_first_not_of(" \t\r\n"))));
  for (const std::string_view opening : {"<!doctype html", "<html", "<head", "<?xml"}) {
    if (text.starts_with(opening)) {
      return "it is a web page (HTML), such as a login or error page saved by a download; "
             "download it again from the link to the raw file";
    }
  }
  return std::nullopt;
}

}  // namespace ckpt
