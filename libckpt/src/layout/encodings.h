#pragma once

#include <span>
#include <vector>

#include "layout/inventory.h"

namespace ckpt {

/// Finds the tensors that lie inside a pickled tensor subclass (DTensor, torchao) or a sparse tensor.
class Subclasses {
 public:
  /// `named` is about to become the `index`th tensor.
  void note(NamedTensor& named, std::size_t index, std::span<const Value> ancestors);
  /// The part that holds the values takes the name and the shape of the whole.
  void name_their_parts(std::vector<NamedTensor>& tensors) const;

 private:
  struct Instance {
    const Object* call;
    std::string name;
    std::vector<std::size_t> parts;
  };
  std::vector<Instance> instances_;
};

/// True of the files in which some quantizers keep their settings.
bool is_quantization_file(const FolderFile& file);
/// config.json's `quantization_config`, or else what such a file holds.
Value quantization_settings(const Source& source);

/// Sets the form of each tensor that is no plain array of numbers.
void find_forms(Inventory& inventory, const Source& source);

}  // namespace ckpt
