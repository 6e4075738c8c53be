#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/digests.h"
#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "kernels/numbers.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/storages.h"
#include "model/views.h"
#include "rewrite/steps.h"
#include "rewrite/tally.h"
#include "support/strings.h"
#include "surgery/mean_storage.h"

namespace ckpt {
namespace {

/// The weights of one input, by name.
class Input {
 public:
  explicit Input(const Checkpoint& checkpoint) : path_(checkpoint.source.path) {
    for (const NamedTensor& named : take_inventory(checkpoint).tensors) {
      if (!named.is_weight()) continue;
      const DType dtype = named.tensor().dtype;
      if (is_quantized(dtype) || !named.record().encoding.empty() ||
          (is_floating(dtype) && !can_encode(dtype))) {
        throw Error(
            path_,
            fmt::format("{} is {}, and quantized weights have no meaningful mean; average the checkpoints "
                        "from before quantization",
                        named.name, named.dtype_name()));
      }
      blaming(path_, [&] { check_expansion(named.tensor()); });
      weights_.emplace(named.name, named.tensor());
    }
    if (weights_.empty()) throw Error(path_, "it holds no weights to average");
  }

  /// Throws unless `other` has each of these weights, in the same shape and of the same kind.
  void check_found_in(const Input& other) const {
    for (const auto& [name, tensor] : weights_) {
      const auto found = other.weights_.find(name);
      if (found == other.weights_.end()) {
        throw Error(other.path_,
                    fmt::format("it lacks the weight {} of {}; `ckpt diff` shows how they differ", name,
                                path_.string()));
      }
      const Tensor& twin = found->second;
      if (twin.shape != tensor.shape || is_floating(twin.dtype) != is_floating(tensor.dtype) ||
          is_complex(twin.dtype) != is_complex(tensor.dtype)) {
        throw Error(other.path_, fmt::format("its {} is {} {}, but {} {} in {}", name, name_of(twin.dtype),
                                             format_shape(twin.shape), name_of(tensor.dtype),
                                             format_shape(tensor.shape), path_.string()));
      }
    }
  }

  /// Names that the result ties must hold one value here too, whether tied or as copies.
  void check_equal(const std::string& a, const std::string& b, Progress& progress) const {
    const Tensor& first = (*this)[a];
    const Tensor& second = (*this)[b];
    if (view_key(first) == view_key(second)) return;
    progress.begin("comparing tied weights", first.byte_count() + second.byte_count());
    if (full_hash(first, progress) == full_hash(second, progress)) return;
    throw Error(
        path_,
        fmt::format("{} and {} differ here but are tied in the last checkpoint; put an untied one last", a,
                    b));
  }

  const Tensor& operator[](const std::string& name) const { return weights_.at(name); }

 private:
  std::filesystem::path path_;
  std::map<std::string, Tensor> weights_;
};

void average_weights(Rewrite& draft, const std::vector<Input>& inputs, Progress& progress) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  std::map<ViewKey, std::pair<std::string, Tensor>> means;
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_weight() || is_bookkeeping(named.name)) continue;
    const Tensor& last = inputs.back()[named.name];
    if (!is_floating(last.dtype) && !is_complex(last.dtype)) continue;
    const auto [slot, is_new] = means.try_emplace(view_key(last), named.name, Tensor());
    auto& [first_name, mean] = slot->second;
    std::vector<Tensor> terms;
    for (const Input& input : inputs) {
      input.check_equal(first_name, named.name, progress);
      terms.push_back(as_real(input[named.name]));
    }
    if (is_new) mean = make_tensor(last.dtype, last.shape, mean_of(terms, terms.back().dtype));
    named.tensor() = mean;
  }
}

}  // namespace

Rewrite average(std::span<const Checkpoint> checkpoints, Progress& progress) {
  if (checkpoints.size() < 2)
    throw Error("an average needs at least two checkpoints, or a folder and --last N");
  const std::vector<Input> inputs(checkpoints.begin(), checkpoints.end());
  for (const Input& input : inputs) {
    inputs.back().check_found_in(input);
    input.check_found_in(inputs.back());
  }

  Rewrite draft{clone(checkpoints.back())};
  Tally tally(draft, true);
  if (drop_sections(draft, Role::ema)) tally.record("ema");
  if (drop_sections(draft, Role::optimizer)) tally.record("optimizer");
  average_weights(draft, inputs, progress);
  tally.record("duplicates");
  tally.finish();

  Source& source = draft.checkpoint.source;
  std::vector<std::string> names;
  for (const Checkpoint& checkpoint : checkpoints) {
    names.push_back(checkpoint.source.path.filename().string());
    if (&checkpoint == &checkpoints.back()) break;
    source.files.insert(source.files.end(), checkpoint.source.files.begin(), checkpoint.source.files.end());
    source.warnings.insert(source.warnings.end(), checkpoint.source.warnings.begin(),
                           checkpoint.source.warnings.end());
  }
  draft.notes.push_back(
      fmt::format("The floating weights are the mean of {}. Everything else is that of the last, less any "
                  "optimizer state and EMA copy.",
                  join(names, ", ")));
  return draft;
}

}  // namespace ckpt
