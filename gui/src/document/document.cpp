#include "document/document.h"

#include <algorithm>
#include <array>

#include "ckpt/streaming.h"
#include "converters/formats.h"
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

/// Of its modules, which may be as many as the tensors, it keeps the largest, largest first.
Inspection inspect_briefly(const Checkpoint& checkpoint, Depth depth, const TensorVisitor& visit,
                           Progress& progress) {
  constexpr std::size_t most_modules = 10;
  Inspection inspection = inspect_streaming(checkpoint, depth == Depth::metadata, visit, progress);
  std::vector<ModuleSize> largest(std::min(most_modules, inspection.modules.size()));
  std::ranges::partial_sort_copy(
      inspection.modules, largest, [](const ModuleSize& left, const ModuleSize& right) {
        return left.bytes != right.bytes ? left.bytes > right.bytes : natural_less(left.name, right.name);
      });
  inspection.modules = std::move(largest);
  return inspection;
}

/// The parts of a path, last first.
QStringList parts_of(const fs::path& path) {
  QStringList parts = shown(without_secrets(path).lexically_normal().string()).split('/', Qt::SkipEmptyParts);
  std::ranges::reverse(parts);
  constexpr int commit_digits = 40;
  if (parts.size() > 2 && parts[1] == "snapshots" && parts[2].startsWith("models--"))
    return {parts[2].section("--", 1).replace("--", "/") + parts[0].mid(commit_digits), parts[0].left(8)};
  return parts;
}

}  // namespace

OpenFile::OpenFile(const fs::path& path, Progress& progress)
    // Views read most tensors only in part. An export opens the file again, and checks it.
    : checkpoint(open_checkpoint(path, {.verify_checksums = false})),
      inspection(inspect_briefly(
          checkpoint, Depth::metadata,
          [this](const TensorInfo& info, const Value& record) { tensors.add(info, record); }, progress)),
      configuration(ckpt::configuration(checkpoint)),
      tree(tensors, inspection),
      dtype_colours(colours_for(inspection)),
      pack(summarize_pack(path)) {}

Tensor OpenFile::values_of(const TensorRow& tensor) const {
  return tensor.holds_values ? *tensor.record.tensor() : Tensor();
}

Document::Document(OpenFilePtr opened, Depth how_deep, Progress& progress)
    : file(std::move(opened)), depth(how_deep), inspection(file->inspection) {
  if (depth == Depth::metadata) return;
  auto row = file->tensors.rows().begin();
  const auto note_copy = [&](const TensorInfo& info, const Value&) {
    if (!info.copy_of.empty()) copies.emplace(&*row, info.copy_of);
    ++row;
  };
  inspection = inspect_briefly(checkpoint(), depth, note_copy, progress);
}

std::string_view Document::copy_of(const TensorRow* tensor) const {
  const auto found = copies.find(tensor);
  return found == copies.end() ? std::string_view() : found->second;
}

std::string_view Document::mark_of(const TensorRow* tensor) const {
  return tensor && !tensor->tied_to.empty() ? "tied" : copies.contains(tensor) ? "duplicate" : "";
}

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
