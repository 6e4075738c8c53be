#include "settings/config_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "ckpt/text.h"
#include "layout/folder_inventory.h"
#include "settings/axes.h"
#include "settings/layer_names.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The fields from which transformers builds some models' tensors. `*` stands for `encoder` or `decoder`.
struct ConfigFields {
  std::string_view model_types;
  std::string_view width = "hidden_size";
  std::string_view feed_forward = "intermediate_size";
  std::string_view layers = "num_hidden_layers";
  std::string_view positions = "max_position_embeddings";
  /// The rows that come before the first position.
  std::int64_t position_offset = 0;
  /// Its attention has `num_key_value_heads` and `head_dim`.
  bool groups_queries = false;
};

// tests/interop/toolkit/test_triage.py proves each row with transformers.
constexpr auto config_fields = std::to_array<ConfigFields>({
    {"bert roberta xlm-roberta camembert mpnet vit"},
    {.model_types = "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 olmo2 granite smollm3",
     .groups_queries = true},
    {.model_types = "mixtral qwen2_moe qwen3_moe", .feed_forward = "", .groups_queries = true},
    {"distilbert", "dim", "hidden_dim", "n_layers"},
    {"gpt2", "n_embd", "n_inner", "n_layer", "n_positions"},
    {"bart mbart", "d_model", "*_ffn_dim", "*_layers", "max_position_embeddings", 2},
    {"marian m2m_100", "d_model", "*_ffn_dim", "*_layers", ""},
    {"whisper", "d_model", "*_ffn_dim", "*_layers", "max_*_positions"},
    {"t5 mt5", "d_model", "d_ff", "num_*_layers", ""},
});

/// What a config says of one dimension.
struct Claim {
  std::string field;
  /// As the config has it, and the length that follows.
  std::int64_t value = 0;
  std::int64_t length = value;
  /// How the one follows from the other, such as ` of 64 each`.
  std::string remark{};
};

class ConfigChecker {
 public:
  ConfigChecker(Value config, const ConfigFields& fields, std::string prefix,
                std::vector<ConfigMismatch>& found)
      : config_(std::move(config)), fields_(fields), prefix_(std::move(prefix)), found_(found) {}

  void check(const std::vector<const NamedTensor*>& weights) {
    std::map<std::string, std::pair<std::int64_t, const NamedTensor*>> depths;
    for (const NamedTensor* named : weights) {
      check_shape(*named);
      if (const auto layer = layer_name(named->name);
          layer && names_layers(layer->stack) && layer->index >= depths[layer->stack].first)
        depths[layer->stack] = {std::min(layer->index, largest_setting) + 1, named};
    }
    for (const auto& [stack, last] : depths) {
      const bool is_decoder = side_of_stack(stack) == "decoder";
      std::optional<Claim> claim = stated(fields_.layers, is_decoder ? "decoder" : "encoder");
      if (!claim && fields_.layers == "num_*_layers") claim = stated("num_layers");
      if (claim && claim->length != last.first)
        report(*claim, fmt::format("{} has {}", stack, format_count(last.first, "layer")), last.second->path);
    }
  }

  /// Heads that share the width leave no trace in the shapes, but the loader refuses an uneven share.
  void check_head_count() {
    const auto width = stated(fields_.width);
    if (fields_.groups_queries || !width) return;
    for (const std::string_view field :
         {"num_attention_heads", "n_head", "n_heads", "encoder_attention_heads", "decoder_attention_heads"}) {
      const auto heads = stated(field);
      if (!heads || (heads->value > 0 && width->value % heads->value == 0)) continue;
      found_.push_back(
          {prefix_ + heads->field, fmt::format("{}{} is {}, which does not divide the {} of {}", prefix_,
                                               field, heads->value, width->field, width->value)});
    }
  }

  void check_head(const std::vector<const NamedTensor*>& weights) {
    const bool needs_head = config_["tie_word_embeddings"].boolean() == false && fields_.groups_queries &&
                            config_["architectures"]["0"].text().value_or("").ends_with("ForCausalLM");
    if (needs_head && std::ranges::none_of(weights, [](const NamedTensor* named) {
          return contains(named->name, "lm_head.");
        }))
      found_.push_back(
          {"tie_word_embeddings",
           "tie_word_embeddings is false, but there is no lm_head.weight, so the loader would make one up"});
  }

 private:
  /// Keeps the products below within 64 bits.
  static constexpr std::int64_t largest_setting = 1 << 30;

  std::optional<Claim> stated(std::string_view pattern, std::string_view side = "") const {
    const std::string field = replace_all(pattern, "*", side);
    const auto value = config_[field].integer();
    if (!value || *value < 0 || *value > largest_setting) return std::nullopt;
    return Claim{field, *value};
  }

  std::optional<Claim> heads(std::string_view field) const {
    std::optional<Claim> claim = stated(field);
    const auto all = stated("num_attention_heads");
    const auto width = stated(fields_.width);
    if (!fields_.groups_queries || !claim || !all || all->value == 0 || !width) return std::nullopt;
    const auto size = stated("head_dim");
    // These have a default of their own for head_dim.
    const Value type = config_["model_type"];
    if (!size && (type.text()->starts_with("gemma") || type.text() == "qwen3")) return std::nullopt;
    const std::int64_t each = size ? size->value : width->value / all->value;
    return Claim{claim->field, claim->value, claim->value * each,
                 fmt::format(" (with {} of {}, that makes {})", size ? "a head_dim" : "heads", each,
                             claim->value * each)};
  }

  std::optional<Claim> classes() const {
    if (!contains(config_["architectures"]["0"].text().value_or(""), "Classification")) return std::nullopt;
    if (const auto count = stated("num_labels")) return count;
    if (const Dict* labels = config_["id2label"].dict())
      return Claim{"id2label", std::ssize(labels->entries)};
    return Claim{.field = "id2label", .value = 2, .remark = " (by default)"};
  }

  std::optional<Claim> claim_on(AxisKind axis, const std::string& name) const {
    const bool is_decoder = side_of_stack(name) == "decoder";
    switch (axis) {
      case AxisKind::vocabulary:
        return config_["share_encoder_decoder_embeddings"].boolean() == false ? std::nullopt
                                                                              : stated("vocab_size");
      case AxisKind::classes: return classes();
      case AxisKind::positions: {
        std::optional<Claim> claim = stated(fields_.positions, is_decoder ? "target" : "source");
        if (claim) claim->length += fields_.position_offset;
        if (claim && fields_.position_offset > 0)
          claim->remark = fmt::format(" (that makes {} rows)", claim->length);
        return claim;
      }
      case AxisKind::token_types: return stated("type_vocab_size");
      case AxisKind::width: return stated(fields_.width);
      case AxisKind::feed_forward: return stated(fields_.feed_forward, is_decoder ? "decoder" : "encoder");
      case AxisKind::query_heads: return heads("num_attention_heads");
      case AxisKind::kv_heads: return heads("num_key_value_heads");
      case AxisKind::fused_heads: {
        const auto queries = heads("num_attention_heads");
        const auto keys = heads("num_key_value_heads");
        if (!queries || !keys) return std::nullopt;
        const std::int64_t rows = queries->length + 2 * keys->length;
        return Claim{keys->field, keys->value, rows,
                     fmt::format(" (with {} query heads, that makes {} rows)", queries->value, rows)};
      }
      case AxisKind::experts:
        return stated("num_local_experts") ? stated("num_local_experts") : stated("num_experts");
      default: return std::nullopt;
    }
  }

  void check_shape(const NamedTensor& named) {
    if (named.form != Form::dense && named.form != Form::meta &&
        !(named.form == Form::codes && named.logical))
      return;
    const Shape& shape = named.shape();
    // Codes that lack their state tell only how many values they hold.
    if (named.form == Form::codes && shape.size() == 1) return;
    for (std::size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const auto claim = claim_on(axis_of(named.name, dimension, shape.size()), named.name);
      if (claim && claim->length != shape[dimension])
        report(*claim, fmt::format("{} is {}", named.name, format_shape(shape)), named.path);
    }
  }

  void report(const Claim& claim, const std::string& fact, const std::string& path) {
    const std::string field = prefix_ + claim.field;
    auto known = std::ranges::find(found_, field, &ConfigMismatch::field);
    if (known == found_.end()) {
      const std::string value = claim.field == "id2label" ? "has " + format_count(claim.value, "label")
                                                          : fmt::format("is {}", claim.value);
      known = found_.insert(known, {field, fmt::format("{} {}{}, but {}", field, value, claim.remark, fact)});
    }
    if (known->paths.empty() || known->paths.back() != path) known->paths.push_back(path);
  }

  Value config_;
  const ConfigFields& fields_;
  std::string prefix_;
  std::vector<ConfigMismatch>& found_;
};

const ConfigFields* fields_of(const Value& config) {
  const Value type = config["model_type"];
  // Code that comes with a model may build anything.
  if (!type.text() || !config["auto_map"].is_none()) return nullptr;
  const auto* row = std::ranges::find_if(config_fields, [&](const ConfigFields& each) {
    return std::ranges::count(split(each.model_types, " "), *type.text()) > 0;
  });
  return row == config_fields.end() ? nullptr : row;
}

void check_lora_rank(const Source& source, const std::vector<const NamedTensor*>& weights,
                     std::vector<ConfigMismatch>& found) {
  const auto file = std::ranges::find(source.folder, "adapter_config.json", &FolderFile::name);
  if (file == source.folder.end() || file->json["peft_type"].text() != "LORA") return;
  const auto rank = file->json["r"].integer();
  const Dict* exceptions = file->json["rank_pattern"].dict();
  if (!rank || (exceptions && !exceptions->entries.empty()) || !file->json["target_parameters"].is_none())
    return;
  ConfigMismatch mismatch{"r"};
  for (const NamedTensor* named : weights) {
    const Shape& shape = named->shape();
    if (shape.size() != 2 || axis_of(named->name, 0, 2) != AxisKind::lora_rank || shape[0] == *rank) continue;
    if (mismatch.paths.empty())
      mismatch.message = fmt::format("r is {}, but {} is {}", *rank, named->name, format_shape(shape));
    mismatch.paths.push_back(named->path);
  }
  if (!mismatch.paths.empty()) found.push_back(std::move(mismatch));
}

}  // namespace

std::vector<ConfigMismatch> check_config(const Checkpoint& checkpoint, const Inventory& inventory) {
  const Value config = checkpoint.source.metadata["config"];
  std::vector<ConfigMismatch> found;
  if (!config.dict() && checkpoint.source.folder.empty()) return found;
  std::vector<const NamedTensor*> weights;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_weight() && !file_at(checkpoint.source, named.path)) weights.push_back(&named);
  }
  check_lora_rank(checkpoint.source, weights, found);
  if (inventory.layout.name == "peft" || std::ranges::any_of(weights, [](const NamedTensor* named) {
        return named->name.starts_with("base_model.");
      }))
    return found;
  if (const ConfigFields* fields = fields_of(config); fields && !weights.empty()) {
    ConfigChecker checker(config, *fields, "", found);
    checker.check(weights);
    if (found.empty()) checker.check_head_count();
    checker.check_head(weights);
  } else if (const ConfigFields* text_fields = fields_of(config["text_config"]);
             text_fields && config["auto_map"].is_none()) {
    std::erase_if(weights,
                  [](const NamedTensor* named) { return !contains(named->name, "language_model."); });
    ConfigChecker(config["text_config"], *text_fields, "text_config.", found).check(weights);
  }
  return found;
}

}  // namespace ckpt
