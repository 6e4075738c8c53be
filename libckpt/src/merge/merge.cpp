#include "ckpt/merge.h"

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <utility>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "kernels/numbers.h"
#include "layout/conv1d.h"
#include "merge/low_rank.h"
#include "merge/model_files.h"
#include "merge/tied_embeddings.h"
#include "model/generated.h"
#include "model/views.h"
#include "rewrite/folder_files.h"
#include "rewrite/tally.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The shape of B A, with the outputs first.
Shape product_shape(const LoraLayer& layer) {
  Shape shape = layer.a.shape;
  shape[0] = layer.b.shape[0];
  return shape;
}

Shape reversed(Shape shape) {
  std::ranges::reverse(shape);
  return shape;
}

class Merger {
 public:
  Merger(Rewrite& draft, const Checkpoint& folder, const Adapter& adapter, const MergeOptions& options,
         Progress& progress)
      : draft_(draft),
        folder_(folder),
        adapter_(adapter),
        options_(options),
        progress_(progress),
        base_(draft, dequantize_root(draft, {options.dtype})),
        tied_(base_, adapter, progress) {}

  void run() {
    Tally tally(draft_, true);
    refuse_strays();
    replace_saved_tensors();
    add_layers();
    if (vocabulary_) declare_vocabulary(draft_, base_, vocabulary_->first, vocabulary_->second);
    tied_.settle(draft_, progress_);
    if (!base_.config()["model_type"].text()) base_.warn_of_lost_ties();
    declare_task_head(draft_, adapter_, base_);
    const bool adds = std::ranges::any_of(
        base_.all(), [](const BaseWeight& weight) { return weight.is_changed && !weight.stored; });
    base_.store(std::nullopt);
    tally.record(adds ? "added" : vocabulary_ ? "reshaped" : "duplicates");
    if (options_.dtype) base_.store(options_.dtype);
    tally.record("dtype");
    tally.finish();
    if (!take_tokenizer(draft_, folder_.source) && vocabulary_)
      draft_.warnings.push_back(
          coded("no_tokenizer", "the adapter changes the vocabulary, and has no tokenizer beside it"));
  }

 private:
  Error misfit(const std::string& cause) const {
    return Error(folder_.source.path, cause, Hint{"give the base that it was trained on"});
  }

  BaseWeight* weight_of(const LoraLayer& layer) { return base_.find(layer.module + ".weight"); }

  void refuse_strays() {
    std::vector<std::string> strays;
    for (const LoraLayer& layer : adapter_.layers) {
      // PEFT adds the LoRA of its out_proj twice, which may not last.
      if (!weight_of(layer) && base_.find(layer.module + ".in_proj_weight"))
        throw Error(folder_.source.path,
                    layer.module + " is an nn.MultiheadAttention, which ckpt does not merge into",
                    Hint{"merge it with PEFT's merge_and_unload()"});
      if (!weight_of(layer)) strays.push_back(layer.module);
      if (layer.bias && !base_.find(layer.module + ".bias")) strays.push_back(layer.module + ".lora_B.bias");
    }
    for (const SavedTensor& saved : adapter_.saved) {
      if (!base_.find(saved.name) && !is_in_task_head(adapter_, base_, saved.name))
        strays.push_back(saved.name);
    }
    if (!strays.empty()) throw misfit("the base has no place for " + list_some(strays));
  }

  void replace_saved_tensors() {
    std::set<const BaseWeight*> replaced;
    for (const SavedTensor& saved : adapter_.saved) {
      BaseWeight* weight = base_.find(saved.name);
      if (!weight)
        weight =
            &base_.add({saved.name, saved.tensor, main_dtype(base_.inventory(), 2).value_or(DType::float32)});
      replace(*weight, saved);
      replaced.insert(weight);
      if (saved.is_copy) continue;
      for (BaseWeight* twin : tied_.with(*weight)) {
        if (!replaced.contains(twin)) twin->change(saved.tensor);
      }
    }
  }

  void replace(BaseWeight& weight, const SavedTensor& saved) {
    const Shape& shape = saved.tensor.shape;
    const DType dtype = saved.tensor.dtype;
    if (dtype != weight.dtype && !(is_floating(dtype) && is_floating(weight.dtype)))
      throw misfit(
          fmt::format("{} is {}, and the base's is {}", saved.name, name_of(dtype), name_of(weight.dtype)));
    if (shape != weight.values.shape && !is_in_task_head(adapter_, base_, saved.name)) {
      if (!resizes_vocabulary(base_, weight, shape) || (vocabulary_ && vocabulary_->second != shape[0]))
        throw misfit(fmt::format("{} is {}, and the base's is {}", saved.name, format_shape(shape),
                                 format_shape(weight.values.shape)));
      vocabulary_ = {weight.values.shape[0], shape[0]};
    }
    weight.change(saved.tensor);
  }

  /// The way in which the shapes show a linear layer to lie. Null if it is square, or of another kind.
  std::optional<Outputs> outputs_by_shape(const LoraLayer& layer) {
    const Shape shape = product_shape(layer);
    if (layer.is_embedding || shape.size() != 2 || shape[0] == shape[1]) return std::nullopt;
    return weight_of(layer)->values.shape == reversed(shape) ? Outputs::columns : Outputs::rows;
  }

  /// PEFT goes by each module's class, and leaves in `fan_in_fan_out` only what the last one needed.
  Outputs outputs_of(const LoraLayer& layer, const BaseWeight& weight) {
    if (layer.is_embedding) return Outputs::columns;
    if (layer.a.shape.size() > 2) return Outputs::rows;
    if (has_conv1d(base_.config()))
      return is_conv1d(base_.config(), weight.name) ? Outputs::columns : Outputs::rows;
    if (const std::optional<Outputs> shown = outputs_by_shape(layer)) return *shown;
    const Outputs declared =
        adapter_.config["fan_in_fan_out"].boolean() == true ? Outputs::columns : Outputs::rows;
    if (shown_outputs_.size() > shown_outputs_.count(declared))
      throw Error(
          folder_.source.path,
          fmt::format("{} is square, and fan_in_fan_out does not hold for all the modules", layer.module),
          Hint{"give the base's folder, whose config.json tells how its weights lie"});
    return declared;
  }

  void add_layers() {
    std::uint64_t measured = 0;
    for (const LoraLayer& layer : adapter_.layers) {
      if (layer.magnitude) measured += weight_of(layer)->values.element_count() * sizeof(float);
      if (const std::optional<Outputs> shown = outputs_by_shape(layer)) shown_outputs_.insert(*shown);
    }
    progress_.begin("measuring norms", measured);
    std::set<const BaseWeight*> adapted;
    for (const LoraLayer& layer : adapter_.layers) {
      BaseWeight& weight = *weight_of(layer);
      if (!adapted.insert(&weight).second) throw misfit("two of its modules are the base's " + weight.name);
      const auto scale = static_cast<float>(layer.scaling * options_.scale);
      weight.change(with_layer(weight, layer, scale));
      if (layer.bias) add_bias(*base_.find(layer.module + ".bias"), *layer.bias, scale);
    }
  }

  Tensor with_layer(const BaseWeight& weight, const LoraLayer& layer, float scale) {
    const Outputs outputs = outputs_of(layer, weight);
    const Shape shape = outputs == Outputs::rows ? product_shape(layer) : reversed(product_shape(layer));
    if (weight.values.shape != shape || !can_encode(weight.dtype) ||
        (layer.is_embedding && shape.size() != 2)) {
      throw misfit(fmt::format("its {} is for a floating weight of {}, and the base's is {} of {}",
                               layer.module, format_shape(product_shape(layer)), name_of(weight.dtype),
                               format_shape(weight.values.shape)));
    }
    Tensor sum = outputs == Outputs::rows
                     ? add_low_rank(weight.values, layer.b, layer.a, scale)
                     : add_low_rank(weight.values, transposed(layer.a), transposed(layer.b), scale);
    if (!layer.magnitude) return sum;
    if (std::cmp_not_equal(layer.magnitude->element_count(), layer.b.shape[0]))
      throw misfit(layer.module + " lacks a magnitude for each output");
    return with_magnitude(sum, *layer.magnitude, outputs, progress_);
  }

  void add_bias(BaseWeight& bias, const Tensor& change, float scale) {
    if (bias.values.shape != change.shape || change.shape.size() != 1 || !can_encode(bias.dtype))
      throw misfit(
          fmt::format("its lora_B.bias of {} does not fit {}", format_shape(change.shape), bias.name));
    bias.change(generated(change.shape, {bias.values, change},
                          [old = bias.values, change, scale](std::uint64_t first, std::span<float> values) {
                            read_floats(old, first, values);
                            for (std::size_t at = 0;
                                 const float step : read_floats(change, first, values.size()))
                              values[at++] += scale * step;
                          }));
  }

  Rewrite& draft_;
  const Checkpoint& folder_;
  const Adapter& adapter_;
  const MergeOptions& options_;
  Progress& progress_;
  BaseWeights base_;
  TiedEmbeddings tied_;
  std::set<Outputs> shown_outputs_;
  /// Its sizes before and after, if they differ.
  std::optional<std::pair<std::int64_t, std::int64_t>> vocabulary_;
};

std::string describe_merge(const Adapter& adapter, double scale) {
  std::string text = fmt::format("Merged a {} into {}", adapter.layers.front().magnitude ? "DoRA" : "LoRA",
                                 format_count(adapter.layers.size(), "weight"));
  if (scale != 1) text += fmt::format(", scaled by {}", scale);
  if (adapter.saved.empty()) return text + '.';
  std::vector<std::string> names;
  for (const SavedTensor& saved : adapter.saved) names.push_back(saved.name);
  return fmt::format("{}, and took {} whole{}.", text, list_some(names), scale != 1 ? " and unscaled" : "");
}

}  // namespace

Rewrite merge(Rewrite base, const Checkpoint& adapter, const MergeOptions& options, Progress& progress) {
  if (!std::isfinite(options.scale)) throw Error("the adapter's scale must be a finite number");
  const Adapter lora = blaming(adapter.source.path, [&] { return read_adapter(adapter); });
  Source& source = base.checkpoint.source;
  base.notes.push_back(describe_merge(lora, options.scale));
  blaming(source.path, [&] { Merger(base, adapter, lora, options, progress).run(); });
  drop_stale_copies(base);
  drop_adapter_files(base);
  // So that no output takes the adapter's place.
  source.files.push_back(adapter.source.path);
  source.files.insert(source.files.end(), adapter.source.files.begin(), adapter.source.files.end());
  return base;
}

}  // namespace ckpt
