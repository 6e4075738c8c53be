#pragma once

// A tree of files as the checkpoints that it holds, and where their tensors lie in those files.

#include <unordered_map>

#include "analysis/survey.h"
#include "pack/input_tree.h"

namespace ckpt::packs {

/// One file, or the files directly in a model's folder.
struct Save {
  /// A folder's ends in a slash, or is empty.
  std::string name;
  std::vector<std::string> files;

  bool is_folder() const { return name.empty() || name.ends_with('/'); }
};

/// Each file is in one. Those with a number come first, in its order, as a run writes them.
std::vector<Save> list_saves(const Files& files);

/// A range of a file whose elements are of one type.
struct Segment {
  const std::string* file = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Element element = Element::bytes;
  /// In the survey.
  std::size_t tensor = 0;
};

class OpenSave {
 public:
  /// Throws if it is no checkpoint. `reads_values` lets tensors be paired by their content.
  OpenSave(const Files& files, const Save& save, bool reads_values, Progress& progress);
  OpenSave(const OpenSave&) = delete;
  OpenSave& operator=(const OpenSave&) = delete;

  const Survey& survey() const { return survey_; }

  /// Null unless its values fill one range of a file, as compressed, strided or tiled ones do not.
  std::optional<Segment> segment_of(std::size_t tensor) const;
  /// By file and offset, without overlaps, and without those too small to be worth a stream.
  std::map<std::string, std::vector<Segment>> segments() const;
  /// Equal for the saves of one run that can follow one another.
  std::uint64_t series() const;

 private:
  std::optional<Segment> storage_segment(std::size_t tensor) const;

  std::string name_;
  std::unordered_map<const Storage*, const std::string*> names_;  // by the files' origins
  Checkpoint checkpoint_;
  Survey survey_;
};

}  // namespace ckpt::packs
