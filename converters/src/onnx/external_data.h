#pragma once

#include <map>
#include <string>

#include "container/format.h"

namespace ckpt::onnx {

/// The files beside a model that hold its tensors. Each becomes a part of `checkpoint` when it is first used.
class ExternalData {
 public:
  ExternalData(const Candidate& model, Checkpoint& checkpoint) : model_(model), checkpoint_(checkpoint) {}

  /// Throws if `location` leads out of the model's folder. The same range gives the same storage.
  StoragePtr range(const std::string& location, std::uint64_t offset, std::uint64_t size);

 private:
  struct DataFile {
    InputFilePtr file;
    /// By their offsets.
    std::map<std::uint64_t, StoragePtr> ranges;
  };

  DataFile& open(const std::string& location);
  bool follows_link_out(const std::filesystem::path& name) const;

  const Candidate& model_;
  Checkpoint& checkpoint_;
  std::map<std::string, DataFile> files_;
};

}  // namespace ckpt::onnx
