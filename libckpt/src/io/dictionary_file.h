#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ckpt {

/// Ids 0 to 3 of every fairseq dictionary. They are not in the file.
inline constexpr std::array<std::string_view, 4> special_symbols = {"<s>", "<pad>", "</s>", "<unk>"};
inline constexpr std::string_view overwrite_mark = " #fairseq:overwrite";

/// A line of dict.txt.
struct DictionaryEntry {
  std::string symbol;
  std::int64_t count = 0;
  /// Takes its symbol over from an earlier entry, which keeps its row.
  bool overwrites = false;
};

/// Throws, naming the line, on a malformed or repeated entry.
std::vector<DictionaryEntry> read_dictionary_file(const std::filesystem::path& path);

}  // namespace ckpt
