#include "fairseq/groups.h"

#include <array>

#include "ckpt/fairseq.h"
#include "support/strings.h"

namespace ckpt {
namespace {

struct Members {
  std::string_view owner;
  std::string_view flags;
};

constexpr auto plain_groups = std::to_array<Members>({
    {"common",
     "seed cpu tpu fp16 memory_efficient_fp16 fp16_init_scale fp16_scale_window fp16_scale_tolerance "
     "min_loss_scale threshold_loss_scale log_interval user_dir use_plasma_view plasma_path"},
    {"common_eval", "post_process"},
    {"distributed_training", "distributed_world_size distributed_backend ddp_backend find_unused_parameters"},
    {"dataset",
     "max_tokens batch_size max_tokens_valid batch_size_valid required_batch_size_multiple "
     "required_seq_len_multiple "
     "dataset_impl data_buffer_size train_subset valid_subset skip_invalid_size_inputs_valid_test"},
    {"optimization", "max_epoch max_update clip_norm sentence_avg update_freq lr stop_min_lr"},
    {"checkpoint", "save_dir restore_file best_checkpoint_metric maximize_best_checkpoint_metric"},
    {"generation", "print_alignment"},
});

// fairseq refuses any other key in the group of these components.
constexpr auto strict_components = std::to_array<Members>({
    {"cross_entropy", "sentence_avg"},
    {"label_smoothed_cross_entropy", "label_smoothing report_accuracy ignore_prefix_size sentence_avg"},
    {"adaptive_loss", "sentence_avg ddp_backend"},
    {"masked_lm", "tpu"},
    {"sentence_prediction", "classification_head_name regression_target"},
    {"adam", "adam_betas adam_eps weight_decay lr"},
    {"nag", "momentum weight_decay lr"},
    {"inverse_sqrt", "warmup_updates warmup_init_lr lr"},
    {"cosine", "warmup_updates warmup_init_lr lr min_lr t_mult lr_period_updates lr_shrink max_update"},
    {"polynomial_decay", "warmup_updates force_anneal end_learning_rate power total_num_update lr"},
    {"fixed", "force_anneal lr_shrink warmup_updates lr"},
    {"reduce_lr_on_plateau", "lr_shrink lr_threshold lr_patience warmup_updates warmup_init_lr lr"},
    {"gpt2", "gpt2_encoder_json gpt2_vocab_bpe"},
    {"sentencepiece", "sentencepiece_model"},
    {"fastbpe", "bpe_codes"},
    {"subword_nmt", "bpe_codes bpe_separator"},
    {"moses", "source_lang target_lang moses_no_dash_splits moses_no_escape"},
});

Dict select(const Dict& flags, std::string_view names) {
  Dict group;
  for (const std::string_view name : split(names, " ")) {
    if (const Value* value = flags.find(name)) group.set(name, *value);
  }
  return group;
}

Value component(const Dict& flags, std::string_view chosen_by, bool may_be_strict) {
  const Value* name = flags.find(chosen_by);
  if (!name || !name->text()) return {};
  const auto* strict = std::ranges::find(strict_components, *name->text(), &Members::owner);
  // Components from the days of argparse read what they need from the whole command line.
  Dict group = may_be_strict && strict != strict_components.end() ? select(flags, strict->flags) : flags;
  group.set("_name", *name);
  return group;
}

}  // namespace

Dict fairseq_groups(Dict flags) {
  // Tasks look these up in other groups, and old command lines lack them.
  const Dict newer_flags = {
      {"use_plasma_view", false}, {"plasma_path", "/tmp/plasma"},   {"tpu", false},
      {"data_buffer_size", 10},   {"required_seq_len_multiple", 1}, {"sentence_avg", false}};
  for (const auto& [name, value] : newer_flags.entries) {
    if (!flags.find(*name.text())) flags.set(*name.text(), value);
  }
  flags.set("print_alignment", {});  // fairseq reads this one from every file
  Dict cfg;
  for (const auto& [group, names] : plain_groups) cfg.set(group, select(flags, names));
  cfg.set("model", component(flags, "arch", false));
  cfg.set("task", component(flags, "task", false));
  for (const char* group : {"criterion", "optimizer", "lr_scheduler", "bpe", "tokenizer"})
    cfg.set(group, component(flags, group, true));
  return cfg;
}

void make_fairseq_settings_plain(Rewrite& draft) {
  const Value& root = draft.checkpoint.root;
  if (const Value extra = root["extra_state"]; extra.fields() && extra.fields()->erase("train_meters")) {
    draft.notes.emplace_back(
        "Dropped the pickled meters in extra_state/train_meters, which only fed the log.");
  }
  if (!root["args"].fields()) return;
  root.fields()->set("cfg", fairseq_groups(fairseq_settings(root)));
  root.fields()->set("args", {});
  // fairseq applies this correction only to files that have `args`.
  const Value iterator = root.at("extra_state/train_iterator");
  if (iterator.fields() && iterator["epoch"].integer() == 0) iterator.fields()->set("epoch", 1);
  draft.notes.emplace_back(
      "Moved the settings from args into today's cfg groups, which fairseq reads from 0.12 on.");
}

}  // namespace ckpt
