#pragma once

#include <QColor>
#include <QString>
#include <map>
#include <memory>

#include "ckpt/config.h"
#include "ckpt/diff.h"
#include "document/tensor_tree.h"

namespace ckpt::gui {

enum class Depth { metadata, values };

/// An open checkpoint and what the library says of it. It never changes, so any thread may read it.
struct Document {
  Document(Checkpoint opened, Depth how_deep, Progress& progress);

  /// True of two looks at one opening of a file. Their trees have the same nodes.
  bool is_same_file(const Document& other) const {
    return checkpoint.root.identity() && checkpoint.root.identity() == other.checkpoint.root.identity();
  }
  const std::filesystem::path& path() const { return checkpoint.source.path; }
  std::uint64_t bytes_of(Role role) const;
  bool has(Role role) const;

  Checkpoint checkpoint;
  Depth depth;
  Inspection inspection;
  Configuration configuration;
  TensorTree tree;
  std::map<std::string, QColor> dtype_colours;
};

using DocumentPtr = std::shared_ptr<const Document>;

struct Comparison {
  Depth depth;
  Difference difference;
};

using ComparisonPtr = std::shared_ptr<const Comparison>;

/// The end of `path`: enough of it to tell it from `other`, or a cached Hugging Face model's name.
QString short_name(const std::filesystem::path& path, const std::filesystem::path& other = {});

}  // namespace ckpt::gui
