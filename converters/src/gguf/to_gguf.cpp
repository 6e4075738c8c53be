#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "container/flat_weights.h"
#include "container/json_values.h"
#include "converters/models.h"
#include "gguf/pooling.h"
#include "gguf/rope.h"
#include "gguf/sampling.h"
#include "gguf/settings.h"
#include "layout/model_home.h"
#include "model/storages.h"
#include "model/views.h"
#include "rewrite/guard.h"
#include "support/chunks.h"
#include "support/limits.h"
#include "support/strings.h"
#include "tokenizers/gguf.h"

namespace ckpt {
namespace gguf {
namespace {

const Family& family_of_config(const Value& config) {
  if (!config.dict()) {
    throw Error("GGUF needs the model's config.json and tokenizer",
                Hint{"open its Hugging Face folder, or write the weights alone with --to safetensors"});
  }
  if (!config["quantization_config"].is_none())
    throw Error("it is quantized already",
                Hint{"start from the original, or run `ckpt cast --dequantize` first"});
  if (const Family* family = family_of_model_type(config["model_type"].text().value_or(""))) return *family;
  std::vector<std::string> known;
  for (const Family& family : families()) known.emplace_back(family.model_type);
  throw Error(fmt::format("its model_type, {}, has no mapping to GGUF; there are ones for {}",
                          repr(config["model_type"], 80), join(known, ", ")));
}

/// The folder's files, as the steps so far have left them.
InputFolderPtr files_of(const Rewrite& draft) {
  std::map<std::string, StoragePtr> files;
  const std::string home = home_of_model(draft.checkpoint.source).value_or("");
  for (const FolderFile& file : draft.checkpoint.source.folder) {
    if (!file.name.starts_with(home)) continue;
    const std::string name = file.name.substr(home.size());
    if (draft.edited_json.contains(file.name)) {
      files.emplace(name, make_storage(to_json(file.json, JsonStyle::compact)));
    } else if (file.contents) {
      files.emplace(name, file.contents);
    }
  }
  return folder_of_files(draft.checkpoint.source.path, std::move(files));
}

/// As transformers reads it today, and without the family's prefix.
std::string bare_name(const Family& family, const std::string& name) {
  const std::string bare = name.substr(name.starts_with(family.prefix) ? family.prefix.size() : 0);
  return replace_all(replace_all(bare, "LayerNorm.gamma", "LayerNorm.weight"), "LayerNorm.beta",
                     "LayerNorm.bias");
}

/// True of the masks and tables that earlier versions of transformers saved, and both sides now compute.
bool is_computed(std::string_view name) {
  const auto is_ending = [&](std::string_view ending) { return name.ends_with(ending); };
  return std::ranges::any_of(
      std::array{".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq", ".position_ids"}, is_ending);
}

Records take_records(Rewrite& draft, const Family& family) {
  Records records;
  std::vector<std::string> heads;
  for (const auto& [name, tensor] : flatten_weights(draft, "GGUF")) {
    const std::string bare = bare_name(family, name);
    const bool is_head = family.is_encoder && (bare.starts_with("pooler.") || bare.starts_with("cls."));
    if (is_head) heads.push_back(name);
    if (is_head || is_computed(name)) {
      draft.steps.push_back({"removed", growth(0, tensor.byte_count())});
    } else if (!records.emplace(bare, tensor).second) {
      throw Error(fmt::format("it has {} under two names", bare));
    }
  }
  if (!heads.empty())
    draft.warnings.push_back(
        coded("left_out", "llama.cpp runs the encoder alone; left out: " + list_some(heads)));
  return records;
}

bool has_same_values(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  const StoragePtr first = values_of(a);
  const StoragePtr second = values_of(b);
  for (std::uint64_t at = 0; at < first->size(); at += block_bytes) {
    const std::uint64_t count = std::min<std::uint64_t>(block_bytes, first->size() - at);
    if (read_bytes(*first, at, count) != read_bytes(*second, at, count)) return false;
  }
  return true;
}

/// llama.cpp uses the embedding where there is no output matrix. False if that will do.
bool settle_output(Rewrite& draft, const Family& family, const Value& config, Records& records) {
  const bool is_tied = config["tie_word_embeddings"].boolean() == true;
  const auto head = records.find("lm_head.weight");
  if (head == records.end()) return !is_tied && !family.is_encoder;
  const auto embedding = records.find(fmt::format("{}.weight", family.outer_modules.front().transformers));
  // A format that stores one of two tied names may have kept either.
  if (embedding == records.end() && is_tied) {
    records.emplace(fmt::format("{}.weight", family.outer_modules.front().transformers), head->second);
  } else if (embedding == records.end()) {
    return true;
  } else if (view_key(*head->second.tensor()) != view_key(*embedding->second.tensor())) {
    if (!is_tied || !has_same_values(*head->second.tensor(), *embedding->second.tensor())) return true;
    draft.steps.push_back({"duplicates", growth(0, head->second.tensor()->byte_count())});
  }
  records.erase(head);
  return false;
}

Tensor mapped(Rewrite& draft, const Weight& weight, const Dimensions& dimensions) {
  const Tensor& given = *weight.value.tensor();
  if (given.dtype != DType::float32 && given.dtype != DType::float16 && given.dtype != DType::bfloat16) {
    throw Error(
        fmt::format("{} is {}, which llama.cpp does not run", weight.transformers, name_of(given.dtype)),
        Hint{"change it with `ckpt cast`"});
  }
  Tensor tensor = changed(given, weight, dimensions, Side::gguf);
  if (needs_float32(weight.gguf, weight.shape)) tensor = cast(tensor, DType::float32);
  draft.steps.push_back({"dtype", growth(tensor.byte_count(), given.byte_count())});
  return tensor;
}

void map_to_gguf(Rewrite& draft) {
  Source& source = draft.checkpoint.source;
  const Value stated = source.metadata["config"];
  const Family& family = family_of_config(stated);
  const Value config = with_defaults(family, stated);
  const InputFolderPtr folder = files_of(draft);
  const Value metadata = Dict{{"general.architecture", family.architecture}, {"general.type", "model"}};
  const Keys keys(metadata, family);
  Dimensions dimensions = settings_to_gguf(family, config, keys, draft.warnings);

  Records records = take_records(draft, family);
  dimensions.has_output = settle_output(draft, family, config, records);
  const std::vector<Weight> weights =
      find_weights(family, dimensions, std::move(records), Side::transformers);
  Dict tensors = rope_to_gguf(family, config, dimensions, keys);
  for (const Weight& weight : weights)
    tensors.entries.emplace_back(weight.gguf, mapped(draft, weight, dimensions));
  pooling_to_gguf(*folder, keys);

  Dict& entries = *metadata.dict();
  entries.set("general.file_type", file_type_of(weights.front().value.tensor()->dtype));
  sampling_to_gguf(*folder, entries);
  if (family.is_encoder) entries.set("tokenizer.ggml.token_type_count", dimensions.token_types);
  const GgufTokenizer tokenizer = tokenizer_to_gguf(*folder, config);
  entries.entries.insert(entries.entries.end(), tokenizer.keys.entries.begin(), tokenizer.keys.entries.end());
  draft.warnings.insert(draft.warnings.end(), tokenizer.warnings.begin(), tokenizer.warnings.end());

  draft.checkpoint.root = make_ordered_dict(std::move(tensors));
  draft.data_bytes.reset();
  source.metadata = metadata;
  source.format = "gguf";
}

}  // namespace
}  // namespace gguf

Rewrite to_gguf(Rewrite draft) {
  pass_guard(draft);
  blaming(draft.checkpoint.source.path, [&] { gguf::map_to_gguf(draft); });
  return draft;
}

}  // namespace ckpt
