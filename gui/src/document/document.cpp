#include "document/document.h"

#include <algorithm>
#include <array>

#include "support/text.h"
#include "support/theme.h"

namespace ckpt::gui {
namespace {

namespace fs = std::filesystem;

std::map<std::string, QColor> colours_for(const Inspection& inspection) {
  // These look the same in every file.
  constexpr std::array<std::string_view, 3> common = {"float32", "float16", "bfloat16"};
  std::map<std::string, QColor> result;
  std::size_t next = common.size();
  for (const auto& [dtype, bytes] : inspection.by_dtype) {
    const std::size_t place = std::ranges::find(common, dtype) - common.begin();
    result[dtype] = colours::of_dtype(place < common.size() ? place : next++);
  }
  return result;
}

/// The parts of a path, last first.
QStringList parts_of(const fs::path& path) {
  QStringList parts = shown(path.lexically_normal().string()).split('/', Qt::SkipEmptyParts);
  std::ranges::reverse(parts);
  constexpr int commit_digits = 40;
  if (parts.size() > 2 && parts[1] == "snapshots" && parts[2].startsWith("models--"))
    return {parts[2].section("--", 1).replace("--", "/") + parts[0].mid(commit_digits), parts[0].left(8)};
  return parts;
}

}  // namespace

Document::Document(Checkpoint opened, Depth how_deep, Progress& progress)
    : checkpoint(std::move(opened)),
      depth(how_deep),
      inspection(inspect(checkpoint, {.quick = depth == Depth::metadata, .tensors = true}, progress)),
      configuration(ckpt::configuration(checkpoint)),
      tree(inspection),
      dtype_colours(colours_for(inspection)) {}

std::uint64_t Document::bytes_of(Role role) const {
  std::uint64_t total = 0;
  for (const SectionSize& section : inspection.sections) total += section.role == role ? section.bytes : 0;
  return total;
}

bool Document::has(Role role) const {
  return std::ranges::count(inspection.sections, role, &SectionSize::role) > 0;
}

QString short_name(const fs::path& path, const fs::path& other) {
  const QStringList parts = parts_of(path);
  const QStringList others = parts_of(other);
  const auto telling = std::ranges::mismatch(parts, others).in1;
  if (telling == parts.begin() || telling == parts.end()) return parts.value(0, "/");
  return *telling + (telling == parts.begin() + 1 ? "/" : "/…/") + parts.front();
}

}  // namespace ckpt::gui
