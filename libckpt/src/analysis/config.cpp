#include "ckpt/config.h"

#include <algorithm>

#include "analysis/disagreements.h"
#include "settings/batch.h"
#include "settings/dimensions.h"
#include "support/strings.h"

namespace ckpt {
namespace {

// In the order in which they are shown: the model, the data, the optimisation, the batch and the precision.
constexpr std::string_view important_names =
    "arch model_type architectures architecture task criterion "
    "encoder_attention_heads decoder_attention_heads num_attention_heads n_head n_heads "
    "encoder_normalize_before decoder_normalize_before encoder_learned_pos decoder_learned_pos "
    "share_all_embeddings share_decoder_input_output_embed tie_word_embeddings "
    "adaptive_input_cutoff adaptive_softmax_cutoff tie_adaptive_weights activation_fn hidden_act "
    "max_source_positions max_target_positions max_positions max_position_embeddings num_classes "
    "data source_lang target_lang langs lang_pairs encoder_langtok decoder_langtok sampling_method "
    "sampling_temperature tokens_per_sample sample_break_mode bpe "
    "optimizer adam_betas adam_eps momentum lr learning_rate lr_scheduler warmup_updates warmup_init_lr "
    "min_lr "
    "weight_decay clip_norm label_smoothing dropout attention_dropout activation_dropout "
    "max_tokens batch_size update_freq distributed_world_size max_update max_epoch seed "
    "fp16 bf16 memory_efficient_fp16 memory_efficient_bf16 precision torch_dtype dtype store_ema "
    "finetune_from_model";

std::string describe_storage(const Checkpoint& checkpoint, const Layout& layout) {
  std::vector<std::string> places;
  for (const std::string& key : layout.settings) {
    const Value stored = checkpoint.root[key];
    const std::string type = stored.object() ? stored.object()->type_name() : stored.dict() ? "dict" : "";
    places.push_back(type.empty() ? key : key + " (" + std::string(last_part(type, ".")) + ')');
  }
  const Dict* metadata = checkpoint.source.metadata.fields();
  if (metadata && !metadata->entries.empty()) places.emplace_back("the container's metadata");
  return join(places, ", ");
}

/// How far the run had come, and the optimizer's own settings.
bool tells_progress(const Setting& setting) {
  const std::string_view name = last_part(setting.key, "/");
  if (setting.value.is_none()) return false;
  if (contains(setting.key, "param_groups/0/"))
    return is_one_of(name, {"lr", "betas", "eps", "momentum", "weight_decay"});
  return !contains(setting.key, "/") && !setting.value.fields();
}

void add_fairseq_progress(const Value& root, std::vector<Setting>& settings) {
  const Sequence* history = root["optimizer_history"].sequence();
  const Value last = history && !history->items.empty() ? history->items.back() : Value();
  for (const Setting& setting : {Setting{"num_updates", last["num_updates"]},
                                 Setting{"epoch", root.at("extra_state/train_iterator/epoch")},
                                 Setting{"val_loss", root.at("extra_state/val_loss")}}) {
    if (!setting.value.is_none()) settings.push_back({setting.key, plain(setting.value)});
  }
}

}  // namespace

Configuration configuration(const Checkpoint& checkpoint) {
  return blaming(checkpoint.source.path, [&] {
    const Survey survey(checkpoint, true, false, Progress::unwatched());
    const Layout& layout = survey.inventory.layout;
    const NamedSettings named(checkpoint, layout);
    const StoredValues stored = flatten_values(checkpoint, layout);
    Configuration result{.layout = layout.name,
                         .stored_as = describe_storage(checkpoint, layout),
                         .all = stored.settings,
                         .dimensions = measure_dimensions(survey.inventory, named),
                         .batch = work_out_batch(named)};
    result.all.insert(result.all.end(), stored.state.begin(), stored.state.end());

    // Nobody knows which of another program's settings matter, so a short list is shown whole.
    constexpr std::size_t short_list = 60;
    if (!layout.framework->flags && stored.settings.size() <= short_list) {
      result.settings = stored.settings;
    } else {
      for (const std::string_view name : split(important_names, " ")) {
        if (!named[name].is_none()) result.settings.push_back({std::string(name), named[name]});
      }
    }
    if (layout.framework->flags) {
      add_fairseq_progress(checkpoint.root, result.settings);
    } else {
      std::ranges::copy_if(stored.state, std::back_inserter(result.settings), tells_progress);
    }
    for (Disagreement& disagreement : find_disagreements(survey))
      result.disagreements.push_back(std::move(disagreement.message));
    return result;
  });
}

}  // namespace ckpt
