#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ckpt/fit.h"
#include "layout/inventory.h"

namespace ckpt {

/// The weights that a state dict of the model would have.
using Weights = std::vector<const NamedTensor*>;

/// What the source has for one name of the target.
struct Offer {
  Tensor values;
  /// The source's weights that it is made of.
  std::vector<std::size_t> from;
  bool is_transposed = false;
};

/// Finds the source's values for the target's names.
class Supply {
 public:
  Supply(const Checkpoint& source, const Weights& offered, const Weights& wanted, const FitOptions& options);

  /// By its name, or else from what is known to be the same weights in another arrangement.
  std::optional<Offer> offer_for(std::size_t wanted) const;

  /// The source's names, after `--rename`.
  const std::vector<std::string>& names() const { return names_; }

 private:
  void pair(std::size_t offered, std::size_t wanted);
  /// The source's weight that a name of the target's kind would stand for.
  std::optional<Offer> find(const std::string& name) const;

  std::optional<Offer> fused(const NamedTensor& wanted) const;
  std::optional<Offer> part_of_fused(const NamedTensor& wanted) const;
  std::optional<Offer> stacked_experts(const NamedTensor& wanted) const;
  std::optional<Offer> one_expert(const NamedTensor& wanted) const;
  std::optional<Offer> from_other_framework(const NamedTensor& wanted) const;
  std::optional<Offer> folded(const NamedTensor& wanted) const;
  std::optional<Offer> restored_tie(const NamedTensor& wanted) const;

  const Checkpoint& source_;
  const Weights& offered_;
  const Weights& wanted_;
  std::vector<std::string> names_;
  std::vector<std::optional<std::size_t>> pairs_;
  std::unordered_map<std::string, std::size_t> by_canonical_name_;
  std::unordered_map<std::string, const NamedTensor*> wanted_by_name_;
  /// What one side has before the names of the other.
  std::string source_prefix_;
  std::string target_prefix_;
  /// One side has GPT-2's Conv1D where the other has nn.Linear.
  bool transposes_conv1d_ = false;
};

/// True of a name such as `attn.qkv.weight`, whose rows are those of several weights.
bool names_fused_tensor(const std::string& name);

}  // namespace ckpt
