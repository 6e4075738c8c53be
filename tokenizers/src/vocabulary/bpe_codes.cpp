#include "vocabulary/bpe_codes.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/text_file.h"
#include "support/strings.h"

namespace ckpt {

BpeCodes BpeCodes::read(const NamedFile& file) {
  BpeCodes codes;
  bool has_version = false;
  bool has_counts = false;
  std::int64_t number = 0;
  for_each_line(file.contents, [&](std::string_view line, bool) {
    if (++number == 1 && line.starts_with("#version:")) {
      has_version = !line.ends_with("0.1");
      return;
    }
    // Only a plain space separates: a no-break space is a letter to these tools.
    std::vector<std::string_view> parts = split(line, " ");
    std::erase(parts, "");
    if (parts.empty()) return;
    has_counts = parts.size() == 3 && parse_integer(parts.back());
    if (parts.size() != 2 && !has_counts) {
      throw Error(file.path,
                  fmt::format("line {}: expected two pieces to merge, not '{}'", number,
                              printable(line.substr(0, 80))),
                  Hint{"give the codes that subword-nmt learn-bpe or fastBPE's learnbpe wrote"});
    }
    codes.merges.emplace_back(parts[0], parts[1]);
  });
  if (codes.merges.empty()) throw Error(file.path, "it has no merges");
  codes.has_separate_end = !has_version && !has_counts;
  return codes;
}

}  // namespace ckpt
