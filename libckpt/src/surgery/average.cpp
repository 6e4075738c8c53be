#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/digests.h"
#include "analysis/optimizers.h"
#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "kernels/numbers.h"
#include "layout/folder_inventory.h"
#include "layout/parameters.h"
#include "model/storages.h"
#include "model/views.h"
#include "rewrite/folder_files.h"
#include "rewrite/steps.h"
#include "support/strings.h"
#include "surgery/mean_storage.h"
#include "surgery/spectral_norm.h"

namespace ckpt {
namespace {

/// An EMA that a loader may read is averaged like the weights, under a name of its own.
std::string key_of(const Inventory& inventory, const NamedTensor& named) {
  return named.is_weight() ? named.name : inventory.layout.sections[named.section].name_prefix + named.name;
}

/// The model of one input, by name.
class Input {
 public:
  explicit Input(const Checkpoint& checkpoint) : path_(checkpoint.source.path) {
    const Inventory inventory = take_inventory(checkpoint);
    refuse_to_lose_the_model(checkpoint, inventory);
    for (const NamedTensor& named : inventory.tensors) {
      if (!named.is_model) continue;
      const DType dtype = named.tensor().dtype;
      if (named.form == Form::codes || (is_floating(dtype) && !can_encode(dtype))) {
        throw Error(path_,
                    fmt::format("{} is {}, and quantized weights have no meaningful mean", named.name,
                                named.dtype_name()),
                    Hint{"average the checkpoints from before quantization"});
      }
      if (named.form == Form::shard) {
        throw Error(path_, fmt::format("{} is one rank's shard of a {}", named.name, named.logical->scheme),
                    Hint{"average full state dicts"});
      }
      blaming(path_, [&] { check_expansion(named.tensor()); });
      weights_.emplace(key_of(inventory, named), named.tensor());
    }
  }

  const std::filesystem::path& path() const { return path_; }
  bool is_empty() const { return weights_.empty(); }

  /// Throws unless `other` has each of these weights, in the same shape and of the same kind.
  void check_found_in(const Input& other) const {
    for (const auto& [name, tensor] : weights_) {
      const auto found = other.weights_.find(name);
      if (found == other.weights_.end()) {
        throw Error(other.path_, fmt::format("it lacks the weight {} of {}", name, path_.string()),
                    Hint{"`ckpt diff` shows how they differ"});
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

  const Tensor& operator[](const std::string& name) const { return weights_.at(name); }

 private:
  std::filesystem::path path_;
  std::map<std::string, Tensor> weights_;
};

class Averager {
 public:
  Averager(Rewrite& draft, const std::vector<Input>& inputs, const std::vector<double>& weights,
           Progress& progress)
      : draft_(draft),
        inputs_(inputs),
        weights_(weights),
        progress_(progress),
        inventory_(take_inventory(draft.checkpoint)) {}

  void run() {
    std::map<ViewKey, std::pair<std::string, Tensor>> means;
    for (const NamedTensor& named : inventory_.tensors) {
      if (!named.is_model || named.is_for_loader() || named.form == Form::spectral_vector) continue;
      const std::string key = key_of(inventory_, named);
      const Tensor& last = inputs_.back()[key];
      const bool has_mean = is_floating(last.dtype) || is_complex(last.dtype);
      if (named.form == Form::mask && has_mean) require_equal(key, "a mask");
      if (named.form == Form::sparse && !has_mean) require_equal(key, "the indices of a sparse tensor");
      if (!has_mean || named.form == Form::mask) continue;
      const auto [slot, is_new] = means.try_emplace(view_key(last), key, Tensor());
      if (is_new) slot->second.second = mean(named, key);
      for (const Input& input : inputs_) {
        // Names that the result ties must hold one value here too, whether tied or as copies.
        if (are_equal(input[slot->second.first], input[key])) continue;
        throw Error(
            input.path(),
            fmt::format("{} and {} differ here but are tied in the last checkpoint", slot->second.first, key),
            Hint{"put an untied one last"});
      }
      named.tensor() = slot->second.second;
    }
    renew_spectral_norms();
  }

 private:
  bool are_equal(const Tensor& first, const Tensor& second) {
    if (view_key(first) == view_key(second)) return true;
    progress_.begin("comparing", first.byte_count() + second.byte_count());
    const bool has_other_dtype =
        first.dtype != second.dtype && can_encode(first.dtype) && can_encode(second.dtype);
    const auto hash = [&](const Tensor& tensor) {
      return full_hash(has_other_dtype ? cast(tensor, DType::float64) : tensor, progress_);
    };
    return hash(first) == hash(second);
  }

  void require_equal(const std::string& key, std::string_view what) {
    for (const Input& input : inputs_) {
      if (are_equal(input[key], inputs_.back()[key])) continue;
      throw Error(
          input.path(),
          fmt::format("{} is {}, which has no meaningful mean, and is not that of the last checkpoint", key,
                      what),
          Hint{"average checkpoints from between two prunings"});
    }
  }

  Tensor mean(const NamedTensor& named, const std::string& key) {
    std::vector<Tensor> terms;
    for (const Input& input : inputs_) terms.push_back(as_real(input[key]));
    DType dtype = named.tensor().dtype;
    if (!is_complex(dtype) && overflows(terms)) {
      dtype =
          std::ranges::max(terms, {}, [](const Tensor& term) { return largest_finite(term.dtype); }).dtype;
      draft_.warnings.push_back(
          coded("widened", fmt::format("the mean of {} is beyond the range of {}, so it is stored as {}", key,
                                       named.dtype_name(), name_of(dtype))));
    }
    NonFiniteTerm refuse;
    if (shows_divergence(named)) {
      std::vector<std::filesystem::path> paths;
      for (const Input& input : inputs_) paths.push_back(input.path());
      const bool takes_infinity = may_hold_infinity(named) || !is_layer_parameter(named);
      refuse = [key, takes_infinity, paths = std::move(paths)](std::size_t term, bool has_nan) {
        if (takes_infinity && !has_nan) return;
        throw Error(paths[term], "it has diverged: there is NaN or infinity in " + key,
                    Hint{"leave it out of the average"});
      };
    }
    return make_tensor(
        dtype, named.tensor().shape,
        mean_of(terms, weights_, is_complex(dtype) ? terms.back().dtype : dtype, std::move(refuse)));
  }

  /// Only terms of a wider dtype than the last one's can make it so.
  bool overflows(const std::vector<Tensor>& terms) {
    const double limit = largest_finite(terms.back().dtype);
    if (std::ranges::none_of(terms, [&](const Tensor& term) { return largest_finite(term.dtype) > limit; }))
      return false;
    const Tensor exact =
        make_tensor(DType::float64, terms.back().shape, mean_of(terms, weights_, DType::float64));
    const Statistics range = *statistics(exact, progress_);
    return std::max(range.max, -range.min) > limit;
  }

  /// The mean of unit vectors is too short, and the layer would be divided by too small a norm.
  void renew_spectral_norms() {
    std::map<std::string_view, Tensor*> by_path;
    for (const NamedTensor& named : inventory_.tensors) by_path.emplace(named.path, &named.tensor());
    const auto find = [&](const std::string& path) {
      return by_path.contains(path) ? by_path[path] : nullptr;
    };
    for (const NamedTensor& named : inventory_.tensors) {
      if (named.form != Form::spectral_vector || !named.is_model || !named.path.ends_with("_u")) continue;
      const std::string stem = named.path.substr(0, named.path.size() - 2);
      Tensor& u = named.tensor();
      Tensor* v = find(stem + "_v");
      const Tensor* weight = nullptr;
      for (const std::string& path :
           {stem + "_orig", replace_all(stem, "/_buffers/", "/_parameters/") + "_orig",
            stem.substr(0, stem.rfind('.', stem.size() - 2) + 1) + "original"})
        weight = weight ? weight : find(path);
      if (!v || !weight || !can_encode(u.dtype) || !can_encode(v->dtype) || !can_encode(weight->dtype) ||
          weight->shape.empty() || weight->element_count() == 0 || weight->shape[0] != u.shape[0] ||
          weight->element_count() / u.element_count() != v->element_count()) {
        throw Error(
            draft_.checkpoint.source.path,
            fmt::format(
                "{} is a vector of a spectral norm whose matrix ckpt cannot tell, and has no meaningful mean",
                named.name),
            Hint{"remove the spectral norm before averaging"});
      }
      const SingularVectors renewed = first_singular_vectors(*weight, {u, *v}, progress_);
      u = renewed.u;
      *v = renewed.v;
    }
  }

  Rewrite& draft_;
  const std::vector<Input>& inputs_;
  const std::vector<double>& weights_;
  Progress& progress_;
  Inventory inventory_;
};

/// Scaled by a power of two, which is exact, so that large ones cannot make a sum overflow.
std::vector<double> checked_weights(std::span<const double> given, std::size_t count) {
  std::vector<double> weights(given.begin(), given.end());
  if (given.empty()) weights.assign(count, 1);
  if (weights.size() != count)
    throw Error(fmt::format("--weights gives {} for {}", format_count(given.size(), "number"),
                            format_count(count, "checkpoint")),
                Hint{"give one for each"});
  if (!std::ranges::all_of(weights, [](double weight) { return std::isfinite(weight) && weight > 0; }))
    throw Error("--weights takes numbers above 0", Hint{"leave out a checkpoint that should not count"});
  const int exponent = std::ilogb(std::ranges::max(weights));
  for (double& weight : weights) weight = std::scalbn(weight, -exponent);
  return weights;
}

Rewrite average_roots(std::span<const Checkpoint> checkpoints, const std::vector<double>& weights,
                      Progress& progress) {
  const std::vector<Input> inputs(checkpoints.begin(), checkpoints.end());
  for (const Input& input : inputs) {
    if (input.is_empty() && checkpoints.back().source.folder.empty())
      throw Error(input.path(), "it holds no weights to average");
  }
  for (const Input& input : inputs) {
    inputs.back().check_found_in(input);
    input.check_found_in(inputs.back());
  }
  Rewrite draft = begin_rewrite(checkpoints.back());
  Tally tally(draft, true);
  const Inventory inventory = take_inventory(draft.checkpoint);
  if (drop_sections(draft, inventory,
                    [](const Section& section) { return section.role == Role::ema && !section.is_model(); }))
    tally.record("ema");
  if (drop_sections(draft, inventory, [](const Section& section) { return section.role == Role::optimizer; }))
    tally.record("optimizer");
  Averager(draft, inputs, weights, progress).run();
  tally.record("duplicates");
  tally.finish();
  return draft;
}

}  // namespace

Rewrite average(std::span<const Checkpoint> checkpoints, Progress& progress) {
  return average(checkpoints, {}, progress);
}

Rewrite average(std::span<const Checkpoint> checkpoints, std::span<const double> weights,
                Progress& progress) {
  if (checkpoints.size() < 2)
    throw Error("an average needs at least two checkpoints, or a folder and --last N");
  const std::vector<double> scaled = checked_weights(weights, checkpoints.size());
  Rewrite draft = average_roots(checkpoints, scaled, progress);
  drop_optimizer_files(draft);
  drop_stale_copies(draft);
  transform_other_weights(draft, [&](const FolderFile& last) {
    std::vector<Checkpoint> files;
    for (const Checkpoint& checkpoint : checkpoints) {
      const FolderFile* file = file_at(checkpoint.source, last.name);
      if (!file)
        throw Error(checkpoint.source.path, "it lacks " + last.name + ", which the last checkpoint has");
      files.push_back(*file->checkpoint);
    }
    Rewrite part = average_roots(files, scaled, progress);
    part.notes.emplace_back("Averaged too.");
    return part;
  });

  Source& source = draft.checkpoint.source;
  std::vector<std::string> names;
  for (const Checkpoint& checkpoint : checkpoints) {
    names.push_back((checkpoint.source.path / "").parent_path().filename().string());
    if (&checkpoint == &checkpoints.back()) break;
    source.files.insert(source.files.end(), checkpoint.source.files.begin(), checkpoint.source.files.end());
    source.warnings.insert(source.warnings.end(), checkpoint.source.warnings.begin(),
                           checkpoint.source.warnings.end());
  }
  draft.notes.push_back(fmt::format(
      "The floating weights are the mean of {}{}. Everything else is that of the last, less what "
      "only resuming needs.",
      join(names, ", "), weights.empty() ? "" : fmt::format(", weighted {}", fmt::join(weights, " : "))));
  return draft;
}

}  // namespace ckpt
