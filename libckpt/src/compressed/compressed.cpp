#include "compressed/compressed.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "ckpt/text.h"
#include "compressed/linear_layers.h"
#include "compressed/scaled_rows.h"
#include "compressed/settings.h"
#include "kernels/numbers.h"
#include "layout/inventory.h"
#include "rewrite/folder_files.h"
#include "rewrite/tally.h"
#include "support/strings.h"

namespace ckpt::compressed {
namespace {

constexpr auto all_schemes = std::to_array<Scheme>({
    {"fp8", DType::float8_e4m3fn, "float", "float-quantized", 448, simd::round_to_fp8},
    {"int8", DType::int8, "int", "int-quantized", 127.5, simd::round_to_int8},
});

void check_input(const Checkpoint& checkpoint, const Inventory& inventory, const Scheme& scheme,
                 const QuantizeOptions& options) {
  const Value config = checkpoint.source.metadata["config"];
  if (!options.importance_matrix.empty())
    throw Error(fmt::format("--imatrix does not apply to --type {}", scheme.name), Hint{"leave it out"});
  if (!config["model_type"].text())
    throw Error(fmt::format("--type {} needs a folder whose config.json names a model_type", scheme.name),
                Hint{"give the model's folder, as transformers saves it"});
  if (config["quantization_config"].fields() ||
      std::ranges::count(inventory.tensors, Form::codes, &NamedTensor::form) > 0)
    throw Error("it is quantized already", Hint{"start from the original, or from `ckpt cast --dequantize`"});
  for (const std::string& glob : options.keep) {
    if (std::ranges::none_of(inventory.tensors,
                             [&](const NamedTensor& named) { return named.matches(glob); }))
      throw Error(fmt::format("--keep {} matches no weight", shell_quote(glob)),
                  Hint{"`ckpt inspect --tensors` lists them"});
  }
}

class SchemeQuantizer {
 public:
  SchemeQuantizer(Quantization& result, const Scheme& scheme, const QuantizeOptions& options)
      : result_(result), draft_(result.rewrite), scheme_(scheme), options_(options) {}

  void run() {
    const Inventory inventory = take_inventory(draft_.checkpoint);
    check_input(draft_.checkpoint, inventory, scheme_, options_);
    if (const Section* weights = inventory.layout.first(Role::weights))
      state_dict_ = draft_.checkpoint.root.at(weights->path).fields();
    Tally tally(draft_, true);
    std::map<const TensorRecord*, std::size_t> names_of;
    for (const NamedTensor& named : inventory.tensors) ++names_of[&named.record()];
    for (const NamedTensor& named : inventory.tensors) {
      if (named.is_weight() && named.name.ends_with(".weight") && named.shape().size() == 2)
        consider(named, names_of[&named.record()] > 1);
    }
    if (quantized_.empty())
      throw Error(result_.kept.empty()
                      ? "it has no weight that is known to be that of an nn.Linear in a layer"
                      : "--keep leaves nothing to quantize",
                  Hint{"for a model that llama.cpp runs, choose one of GGUF's types"});
    refuse_renamed_modules(config(), keeps_some_);
    auto& entries = state_dict_->entries;
    entries.insert(entries.end(), scales_.begin(), scales_.end());
    config().dict()->set("quantization_config", quantization_config(scheme_, quantized_, spared_));
    tally.record("dtype");
    tally.finish();
    if (!unknown_.empty())
      draft_.notes.push_back(fmt::format("Left {} in the layers that nothing shows to be an nn.Linear's: {}.",
                                         format_count(unknown_.size(), "weight"), list_some(unknown_)));
    drop_stale_copies(draft_);
  }

 private:
  Value config() const { return draft_.checkpoint.source.metadata["config"]; }

  void consider(const NamedTensor& named, bool is_shared) {
    const std::string module = named.name.substr(0, named.name.rfind('.'));
    Tensor& matrix = named.tensor();
    const bool can_be = named.form == Form::dense && can_encode(matrix.dtype) && matrix.element_count() > 0 &&
                        state_dict_ && named.state_dict == state_dict_ && !is_shared &&
                        is_linear_layer(config(), module);
    const bool is_kept =
        std::ranges::any_of(options_.keep, [&](const std::string& glob) { return named.matches(glob); });
    if (!can_be || is_kept) {
      spared_.push_back(module);
      keeps_some_ |= can_be;
      if (is_kept || is_in_layer(module)) (is_kept ? result_.kept : unknown_).push_back(named.name);
      return;
    }
    const auto meter = std::make_shared<ErrorMeter>(matrix.element_count());
    const Tensor scales = row_scales(matrix, scheme_);
    matrix = row_codes(matrix, scheme_, meter, named.name);
    scales_.emplace_back(named.name + "_scale", scales);
    quantized_.push_back(module);
    result_.tensors.push_back({named.name, std::string(scheme_.name), matrix.shape,
                               matrix.byte_count() + scales.byte_count(), meter});
  }

  Quantization& result_;
  Rewrite& draft_;
  const Scheme& scheme_;
  const QuantizeOptions& options_;
  Dict* state_dict_ = nullptr;
  bool keeps_some_ = false;
  std::vector<Dict::Entry> scales_;
  std::vector<std::string> quantized_;
  std::vector<std::string> spared_;
  std::vector<std::string> unknown_;
};

}  // namespace

std::span<const Scheme> schemes() { return all_schemes; }

Quantization quantize_to_scheme(Rewrite draft, const Scheme& scheme, const QuantizeOptions& options) {
  Quantization result{std::move(draft), std::string(scheme.name)};
  SchemeQuantizer(result, scheme, options).run();
  return result;
}

}  // namespace ckpt::compressed
