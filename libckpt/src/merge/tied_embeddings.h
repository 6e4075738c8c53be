#pragma once

#include <vector>

#include "merge/adapter.h"
#include "merge/base_weights.h"

namespace ckpt {

/// The names that transformers loads into one embedding matrix. An adapter may treat them differently.
class TiedEmbeddings {
 public:
  /// Adds to `base` the tied names that it does not store and that the adapter's model has.
  TiedEmbeddings(BaseWeights& base, const Adapter& adapter, Progress& progress);

  /// The names that are tied to `weight`, itself included. Empty if it is not among them.
  std::vector<BaseWeight*> with(const BaseWeight& weight) const;

  /// Keeps the tie if they are still equal, and else ends it in config.json. Throws if that is not known to
  /// work.
  void settle(Rewrite& draft, Progress& progress);

 private:
  bool can_untie() const;

  BaseWeights& base_;
  std::string model_class_;
  /// The first is the one from which the loader restores the others.
  std::vector<BaseWeight*> members_;
};

}  // namespace ckpt
