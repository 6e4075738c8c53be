#pragma once

#include <QColor>
#include <QString>
#include <map>
#include <memory>
#include <unordered_map>

#include "ckpt/config.h"
#include "converters/pack.h"
#include "document/tensor_tree.h"

namespace ckpt::gui {

/// An open checkpoint, and what its metadata says. It never changes, so any thread may read it.
struct OpenFile {
  OpenFile(const std::filesystem::path& path, Progress& progress);

  /// What a tensor stands for. Its storage is null if ckpt cannot decode it.
  Tensor values_of(const TensorRow& tensor) const;

  Checkpoint checkpoint;
  TensorList tensors;
  /// A quick one, with no tensors and only the largest modules.
  Inspection inspection;
  Configuration configuration;
  TensorTree tree;
  std::map<std::string, QColor> dtype_colours;
  /// The pack that it is, or lies in.
  std::optional<PackSummary> pack;
};

using OpenFilePtr = std::shared_ptr<const OpenFile>;

enum class Depth { metadata, values };

/// One look at an open file. It never changes either.
struct Document {
  Document(OpenFilePtr opened, Depth how_deep, Progress& progress);

  const Checkpoint& checkpoint() const { return file->checkpoint; }
  const TensorTree& tree() const { return file->tree; }
  const std::filesystem::path& path() const { return checkpoint().source.path; }
  /// The weight of which it is a separate, equal copy, or empty.
  std::string_view copy_of(const TensorRow* tensor) const;
  /// `tied`, `duplicate` or nothing.
  std::string_view mark_of(const TensorRow* tensor) const;
  std::uint64_t bytes_of(Role role) const;
  bool has(Role role) const;

  OpenFilePtr file;
  Depth depth;
  std::unordered_map<const TensorRow*, std::string> copies;
  /// With no tensors, and only the largest modules.
  Inspection inspection;
};

using DocumentPtr = std::shared_ptr<const Document>;

/// The end of `path`: enough of it to tell it from `other`, or a cached Hugging Face model's name.
QString short_name(const std::filesystem::path& path, const std::filesystem::path& other = {});

}  // namespace ckpt::gui
