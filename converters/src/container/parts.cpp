#include "container/parts.h"

#include <algorithm>

#include "ckpt/text.h"
#include "model/graph.h"
#include "support/strings.h"

namespace ckpt {

bool stays_inside(std::string_view name) {
  return !name.starts_with('/') && !name.starts_with('\\') && !contains(name, std::string_view("\0", 1)) &&
         std::ranges::count(split(name, "/\\"), "..") == 0;
}

std::string part_name(std::string_view name) {
  // By name only: the files of a model hub's cache are links that do lead elsewhere.
  if (name.empty() || !stays_inside(name)) {
    throw Error("it names the shard \"" + printable(name) + "\", which is not inside its folder");
  }
  return std::filesystem::path(name).lexically_normal().string();
}

Checkpoint checkpoint_of_parts(const std::filesystem::path& path, std::string format) {
  return {.collector = std::make_shared<CycleCollector>(),
          .source = {.path = path, .format = std::move(format)}};
}

void add_part(Checkpoint& whole, const InputFile& file) {
  whole.source.files.push_back(file.path());
  whole.source.bytes += file.size();
}

void add_part(Checkpoint& whole, const Checkpoint& part) {
  Source& source = whole.source;
  source.files.insert(source.files.end(), part.source.files.begin(), part.source.files.end());
  source.bytes += part.source.bytes;
  source.imports.insert(part.source.imports.begin(), part.source.imports.end());
  source.warnings.insert(source.warnings.end(), part.source.warnings.begin(), part.source.warnings.end());
  whole.collector->watch(part.root);
}

}  // namespace ckpt
