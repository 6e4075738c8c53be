#include "ckpt/dequantize.h"

#include <fmt/format.h>

#include <map>
#include <unordered_set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "dequantize/dequantizer.h"
#include "encodings/encoding.h"
#include "kernels/numbers.h"
#include "layout/encodings.h"
#include "model/generated.h"
#include "rewrite/folder_files.h"
#include "rewrite/guard.h"
#include "rewrite/tally.h"
#include "support/strings.h"
#include "surgery/edits.h"

namespace ckpt {
namespace {

Tensor decoded_values(const NamedTensor& named) {
  const LogicalTensor& logical = *named.logical;
  try {
    if (!logical.decode || !named.state_dict) throw Error("ckpt has no decoder for that");
    return logical.decode();
  } catch (const Error& error) {
    if (error.names_file()) throw;
    throw Error(fmt::format("cannot dequantize {} ({}): {}", named.name, logical.scheme, error.cause()),
                Hint{error.hint().empty() ? "dequantize it with the library that wrote it" : error.hint()});
  }
}

/// They quantize what flows through the model, and a plain model has no place for them.
bool scales_activations(const NamedTensor& named, const Value& settings) {
  const std::string_view key = last_part(named.name, ".");
  if (named.form == Form::scales) {
    return key.ends_with("activation_scale") ||
           is_one_of(key, {"input_scale", "input_zero_point", "input_global_scale", "input_scale_ub",
                           "output_scale", "output_zero_point"});
  }
  return settings["kv_cache_scheme"].fields() &&
         is_one_of(key, {"q_scale", "k_scale", "v_scale", "q_zero_point", "k_zero_point", "v_zero_point"});
}

/// The tensors that decoding uses up. Throws if a quantized module has one that its decoder does not know.
std::unordered_set<const TensorRecord*> spent_tensors(const Inventory& inventory, const Value& settings) {
  std::unordered_set<const TensorRecord*> spent;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.form != Form::codes) continue;
    for (const Value& part : named.logical->parts) spent.insert(part.record());
  }
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_model) continue;
    if (scales_activations(named, settings)) spent.insert(&named.record());
    if (named.form == Form::scales && !spent.contains(&named.record()) && !named.name.ends_with("bias"))
      throw Error(
          "cannot dequantize the module of " + named.name + ", since ckpt does not know what that does",
          Hint{"dequantize it with the library that wrote it"});
  }
  return spent;
}

DType dtype_before_quantizing(const Checkpoint& checkpoint, const Inventory& inventory) {
  for (const char* key : {"dtype", "torch_dtype"}) {
    const auto declared = dtype_named(checkpoint.source.metadata["config"][key].text().value_or(""));
    if (declared && can_encode(*declared)) return *declared;
  }
  return main_dtype(inventory, 2).value_or(DType::float32);
}

void forget_quantization(Rewrite& draft) {
  if (Dict* config = draft.checkpoint.source.metadata["config"].dict()) config->erase("quantization_config");
  drop_files(draft, "files", is_quantization_file);
}

}  // namespace

ExactValues dequantize_root(Rewrite& draft, const DequantizeOptions& options) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  const DType dtype = options.dtype.value_or(dtype_before_quantizing(draft.checkpoint, inventory));
  ExactValues exact;
  std::map<std::string, std::uint64_t> counts;
  std::vector<const NamedTensor*> weights;
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_model || named.form != Form::codes || exact.contains(&named.record())) continue;
    exact.emplace(&named.record(), decoded_values(named));
    weights.push_back(&named);
    const LogicalTensor& logical = *named.logical;
    ++counts[logical.scheme.ends_with(logical.dtype) ? logical.scheme : logical.scheme + ' ' + logical.dtype];
  }
  if (exact.empty()) return exact;
  const auto spent = spent_tensors(inventory, quantization_settings(draft.checkpoint.source));

  Tally tally(draft, true);
  for (const NamedTensor* named : weights) {
    // The record stays, so the guard knows the weight.
    TensorRecord& record = named->record();
    record.tensor = rounded(exact.at(&record), dtype, named->name);
    record.encoding.clear();
    record.encoded_shape.clear();
  }
  for (const Value& state : state_dicts_of(draft.checkpoint, inventory)) {
    std::vector<Dict::Entry>& entries = state.fields()->entries;
    std::erase_if(entries, [&](const Dict::Entry& entry) { return spent.contains(entry.second.record()); });
    for (auto& [key, value] : entries) {
      if (exact.contains(value.record()) && key.text()) key = decoded_name(*key.text());
    }
  }
  if (draft.guard) draft.guard->excuse(draft.checkpoint.root, Excuse::not_the_model);
  tally.record("dtype");
  tally.finish();
  forget_quantization(draft);

  std::vector<std::string> kinds;
  for (const auto& [kind, count] : counts)
    kinds.push_back(fmt::format("{} from {}", format_count(count, "weight"), kind));
  draft.notes.push_back(fmt::format("Dequantized {}.", join(kinds, ", ")));
  return exact;
}

Rewrite dequantize(Rewrite draft, const DequantizeOptions& options) {
  blaming(draft.checkpoint.source.path, [&] {
    bool has_decoded = !dequantize_root(draft, options).empty();
    transform_other_weights(draft, [&](const FolderFile& file) {
      Rewrite part = begin_rewrite(*file.checkpoint);
      blaming(file.checkpoint->source.path, [&] { has_decoded |= !dequantize_root(part, options).empty(); });
      return part;
    });
    if (!has_decoded)
      draft.warnings.push_back(coded("no_effect", "it has no quantized weight to dequantize"));
  });
  return draft;
}

}  // namespace ckpt
