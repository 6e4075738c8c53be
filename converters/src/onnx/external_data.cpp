#include "onnx/external_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "container/parts.h"
#include "model/storages.h"
#include "support/limits.h"

namespace ckpt::onnx {

namespace fs = std::filesystem;

/// In the Hub's cache the model is a link too, and its data lies beside the file that it leads to.
bool ExternalData::follows_link_out(const fs::path& name) const {
  const InputFolder& folder = *model_.folder;
  fs::path part;
  return std::ranges::any_of(name, [&](const fs::path& step) {
    const std::optional<fs::path> target = folder.link_target((part /= step).string());
    if (!target) return false;
    std::error_code ignored;
    const fs::path home = fs::canonical(folder.path().empty() ? "." : folder.path(), ignored);
    const std::optional<fs::path> model = folder.link_target(model_.path.filename().string());
    const bool is_inside = !home.empty() && std::ranges::mismatch(home, *target).in1 == home.end();
    return !is_inside && !(model && part == name && model->parent_path() == target->parent_path());
  });
}

ExternalData::DataFile& ExternalData::open(const std::string& location) {
  const std::string name = fs::path(location).lexically_normal().string();
  const auto refusal = [&](const char* why, Hint hint) {
    return Error(fmt::format("its tensors are in \"{}\", which {}", printable(location), why),
                 std::move(hint));
  };
  if (location.empty() || !stays_inside(location)) throw refusal("is not inside its folder", {});
  DataFile& data = files_[name];
  if (data.file) return data;
  if (model_.folder->kind_of(name) != InputFolder::Kind::file)
    throw refusal("is missing", Hint{"put that file beside the model"});
  if (follows_link_out(name)) throw refusal("is a link out of its folder", Hint{"put the file itself there"});
  data.file = model_.folder->open(name);
  add_part(checkpoint_, *data.file);
  return data;
}

StoragePtr ExternalData::range(const std::string& location, std::uint64_t offset, std::uint64_t size) {
  auto& [file, ranges] = open(location);
  const std::uint64_t end = checked_add(offset, size);
  if (end > file->size()) {
    throw Truncated(file->path(),
                    fmt::format("truncated: {} of at least {} are there", format_count(file->size()),
                                format_count(end, "byte")),
                    Hint{"copy it again"});
  }
  if (size == 0) return make_storage("");
  const auto next = ranges.lower_bound(offset);
  if (next != ranges.end() && next->first == offset && next->second->size() == size) return next->second;
  if ((next != ranges.end() && next->first < end) ||
      (next != ranges.begin() && std::prev(next)->first + std::prev(next)->second->size() > offset))
    throw Error(fmt::format("two tensors overlap at byte {} of {}; the file is damaged", offset,
                            printable(location)));
  return ranges[offset] = embedded(file, offset, size);
}

}  // namespace ckpt::onnx
