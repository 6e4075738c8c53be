#include "preprocess/alignments.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/token_file_writer.h"
#include "io/text_file.h"
#include "support/strings.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

Tokens parse_alignment(std::string_view line) {
  Tokens positions;
  for_each_word(line, [&](std::string_view link) {
    const std::vector<std::string_view> ends = split(link, "-");
    for (const std::string_view end : ends) {
      const auto position = parse_integer(end);
      if (ends.size() != 2 || !position || *position >= no_limit)
        throw Error(
            fmt::format("expected two positions, as in 3-4, not '{}'", printable(link.substr(0, 40))));
      positions.push_back(static_cast<Token>(*position));
    }
  });
  return positions;
}

}  // namespace

std::int64_t binarize_alignments(const std::filesystem::path& text, const std::filesystem::path& prefix) {
  TokenFileWriter writer(prefix, no_limit);
  for (TextFile file(text); const auto block = file.next_block();) {
    for_each_line(block->text, [&](std::string_view line, bool) {
      try {
        const Tokens positions = parse_alignment(line);
        writer.append(positions, std::array{static_cast<std::int32_t>(positions.size())});
      } catch (const Error& error) {
        if (error.names_file()) throw;
        throw Error(text, fmt::format("line {}: {}", writer.size() + 1, error.cause()));
      }
    });
  }
  writer.commit();
  return writer.size();
}

}  // namespace ckpt::train
