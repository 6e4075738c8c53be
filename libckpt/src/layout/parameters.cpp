#include "layout/parameters.h"

#include <algorithm>

#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Keras ends its variables' names with `:0`.
std::string_view own_key(const NamedTensor& named) {
  const std::string_view key = last_part(named.name, ".");
  return key.substr(0, key.find(':'));
}

bool is_plain_weight(const NamedTensor& named) {
  return named.is_model && (named.form == Form::dense || named.form == Form::sparse);
}

}  // namespace

bool is_layer_parameter(const NamedTensor& named) {
  if (!is_plain_weight(named)) return false;
  const TensorRecord& record = named.record();
  if (record.kind == TensorRecord::Kind::parameter && record.requires_grad) return true;
  const std::string_view key = own_key(named);
  // Keras 3 only numbers a layer's variables. Its statistics are vectors.
  if (contains(named.name, ".vars.") && parse_integer(key)) return named.shape().size() >= 2;
  if (key.starts_with("weight_") || key.starts_with("bias_")) {
    const std::string_view suffix = key.substr(key.find('_') + 1);
    return is_one_of(suffix, {"g", "v", "k", "orig"}) || is_one_of(suffix.substr(0, 2), {"ih", "hh", "hr"});
  }
  return is_one_of(key, {"weight", "bias", "in_proj_weight", "in_proj_bias", "q_proj_weight", "k_proj_weight",
                         "v_proj_weight", "kernel", "recurrent_kernel", "depthwise_kernel",
                         "pointwise_kernel", "embeddings", "original", "original0", "original1"}) ||
         (is_one_of(key, {"gamma", "beta"}) && named.name.size() > key.size() && named.shape().size() == 1 &&
          named.shape()[0] > 1);
}

bool is_large_matrix(const NamedTensor& named) {
  constexpr std::uint64_t large = 16'384;
  const Tensor& tensor = named.tensor();
  return is_plain_weight(named) && tensor.element_count() >= large &&
         std::ranges::count_if(tensor.shape, [](std::int64_t length) { return length > 1; }) >= 2 &&
         !has_word(own_key(named),
                   {"cos",    "sin",     "cached", "freq",    "freqs", "pe",     "table",  "grid",
                    "coords", "anchors", "filter", "filters", "fb",    "basis",  "window", "mean",
                    "var",    "std",     "cov",    "ids",     "index", "indices"});
}

bool shows_divergence(const NamedTensor& named) {
  return is_layer_parameter(named) || is_large_matrix(named) ||
         (is_plain_weight(named) && is_one_of(own_key(named), {"running_mean", "running_var"}));
}

bool may_be_cast(const NamedTensor& named) {
  switch (named.form) {
    case Form::codes:
    case Form::scales:
    case Form::shard:
    case Form::meta:
    case Form::wrapped: return false;
    // A pickled module computes with its tensors as they are, so all must have one dtype.
    case Form::mask:
    case Form::spectral_vector: return named.in_module;
    default: return true;
  }
}

bool may_be_narrowed(const NamedTensor& named, const Framework& framework) {
  return may_be_cast(named) &&
         (!named.in_module || (framework.widens_modules && named.form != Form::attribute));
}

bool holds_bfloat(const Source& source) { return !is_one_of(source.format, {"hdf5", "keras", "npz", "npy"}); }

bool may_hold_infinity(const NamedTensor& named) {
  if (named.role == Role::optimizer) return false;
  // GPT-2 and its kin call their causal mask `bias`.
  return !named.is_model || named.form == Form::mask ||
         has_word(own_key(named), {"mask", "masked", "alibi"}) ||
         is_one_of(own_key(named), {"min_val", "max_val", "min_vals", "max_vals"}) ||
         (last_part(named.name, "._") == "bias" && named.shape().size() >= 2);
}

bool may_hold_infinity(const NamedTensor& named, const Statistics& values) {
  return may_hold_infinity(named) || (is_plain_weight(named) && !is_layer_parameter(named) &&
                                      named.shape().size() >= 2 && values.min == 0 && values.max == 0);
}

}  // namespace ckpt
