// The one table of frameworks. tests/interop/toolkit/test_frameworks.py proves each row with the library
// itself.

#include <algorithm>
#include <array>

#include "ckpt/fairseq.h"
#include "fairseq/groups.h"
#include "layout/framework.h"
#include "layout/recognise.h"
#include "layout/training_record.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool has(const Value& parent, std::string_view key) { return parent.fields() && parent.fields()->find(key); }

bool has_any(const Value& parent, std::initializer_list<std::string_view> keys) {
  return std::ranges::any_of(keys, [&](std::string_view key) { return has(parent, key); });
}

bool has_file(const Checkpoint& checkpoint, std::string_view name) {
  return std::ranges::count(checkpoint.source.folder, name, &FolderFile::name) > 0;
}

Value config_of(const Checkpoint& checkpoint) { return checkpoint.source.metadata["config"]; }

TiedAs never_tied(const Value&, std::string_view) { return TiedAs::never; }

TiedAs tied_in_transformers(const Value& config, std::string_view name) {
  // A config that does not say means the default of the model's class, which differs between them.
  const bool ties_by_default = is_one_of(config["model_type"].text().value_or(""),
                                         {"bert", "distilbert", "roberta", "xlm-roberta", "gpt2", "t5",
                                          "bart", "mbart", "m2m_100", "marian", "whisper"});
  if (!config["tie_word_embeddings"].boolean().value_or(ties_by_default) || !name.ends_with(".weight"))
    return TiedAs::never;
  const std::string_view module = last_part(name.substr(0, name.rfind('.')), ".");
  if (module == "shared") return TiedAs::shared;
  if (is_one_of(module, {"embed_tokens", "word_embeddings", "wte"})) return TiedAs::embedding;
  const bool is_head = is_one_of(name, {"lm_head.weight", "lm_head.decoder.weight", "proj_out.weight",
                                        "cls.predictions.decoder.weight", "vocab_projector.weight"});
  return is_head ? TiedAs::head : TiedAs::never;
}

std::string name_in_transformers(std::string_view name) {
  return replace_all(replace_all(name, "LayerNorm.gamma", "LayerNorm.weight"), "LayerNorm.beta",
                     "LayerNorm.bias");
}

std::string name_in_diffusers(std::string_view name) {
  std::string current(name);
  if (!contains(name, ".attentions.")) return current;
  for (const auto& [old, today] : {std::pair(".query.", ".to_q."), std::pair(".key.", ".to_k."),
                                   std::pair(".value.", ".to_v."), std::pair(".proj_attn.", ".to_out.0.")})
    current = replace_all(current, old, today);
  return current;
}

constexpr Framework transformers = {
    .name = "huggingface",
    .matches =
        [](const Checkpoint& c) {
          // Ranks may have saved the optimizer with the model, each under a key.
          const bool is_nested = is_one_of(c.source.format, {"dcp", "dtensor"}) && !is_state_dict(c.root);
          return has(config_of(c), "model_type") && !is_nested;
        },
    .read_record = read_trainer_record,
    .without_optimizer = "The Trainer takes it as a model to start from, at step 0.",
    .loads_stored_dtype = true,
    .tied_as = tied_in_transformers,
    .weights_files = "model.safetensors pytorch_model.bin tf_model.h5 flax_model.msgpack rust_model.ot",
    .optimizer_files = "optimizer.pt optimizer.bin optimizer_[0-9]*.bin global_step[0-9]*/*",
    .state_files =
        "trainer_state.json scheduler.pt scheduler.bin scaler.pt rng_state*.pth random_states_*.pkl latest "
        "zero_to_fp32.py",
    .saved_files =
        "config.json generation_config.json training_args.bin preprocessor_config.json processor_config.json "
        "video_preprocessor_config.json tokenizer.json tokenizer_config.json tokenizer.model vocab.json "
        "vocab.txt merges.txt special_tokens_map.json added_tokens.json normalizer.json chat_template.jinja "
        "chat_template.json spiece.model spm.model sentencepiece.bpe.model source.spm target.spm",
    .current_name = name_in_transformers,
};

constexpr Framework sentence_transformers = [] {
  Framework row = transformers;
  row.name = "sentence-transformers";
  row.matches = [](const Checkpoint& c) { return has_file(c, "modules.json"); };
  row.saved_files =
      "README.md modules.json config_sentence_transformers.json sentence_bert_config.json "
      "[0-9]_*/config.json "
      "[0-9]_*/model.safetensors";
  return row;
}();

constexpr auto frameworks = std::to_array<Framework>({
    {.name = "onnx",
     .matches = [](const Checkpoint& c) { return c.source.format == "onnx"; },
     .bookkeeping = "@constants"},
    {.name = "fairseq",
     .matches =
         [](const Checkpoint& c) {
           return c.root["model"].fields() && has_any(c.root, {"args", "cfg", "extra_state"}) &&
                  (has(c.root, "optimizer_history") || has(c.root["cfg"], "task"));
         },
     .weights = "model",
     .optimizer = "last_optimizer_state",
     .bookkeeping = "extra_state task_state",
     .verbatim = "text",
     .read_record = read_fairseq_record,
     .ema = "extra_state/ema extra_state/ema_fp32_params",
     .ema_use = EmaUse::ignored,
     .without_optimizer =
         "It can still be evaluated and finetuned: training from it starts a fresh optimizer and schedule.",
     .is_rank_file =
         [](const Checkpoint& c) {
           return has(c.root, "fsdp_metadata") &&
                  c.root.at("cfg/distributed_training/use_sharded_state").boolean() != false;
         },
     .is_placeholder = is_placeholder,
     .is_version = is_bookkeeping,
     .flags = fairseq_settings,
     .make_settings_plain = make_fairseq_settings_plain,
     .resolves_references = true,
     .widens_on_saving = true},
    // NeMo's checkpoints are Lightning's.
    {.name = "lightning",
     .matches =
         [](const Checkpoint& c) {
           return c.root["state_dict"].fields() &&
                  has_any(c.root, {"pytorch-lightning_version", "optimizer_states", "hyper_parameters"});
         },
     .weights = "state_dict",
     .optimizer = "optimizer_states",
     .bookkeeping = "loops lr_schedulers averaging_state hyper_parameters callbacks",
     .step = "global_step",
     .read_record = read_lightning_record,
     .ema = "current_model_state",
     .ema_use = EmaUse::swapped,
     .optimizer_vacancy = Vacancy::empty_list,
     .without_optimizer =
         "Lightning still loads it, and fit(ckpt_path=...) goes on from its step with a fresh optimizer."},
    {.name = "nemo",
     .matches = [](const Checkpoint& c) { return has_file(c, "model_config.yaml"); },
     .weights_files = "model_weights.ckpt"},
    {.name = "stable-baselines3",
     .matches = [](const Checkpoint& c) { return has_file(c, "_stable_baselines3_version"); },
     .without_optimizer =
         "Zipped again, it loads through set_parameters(exact_match=False), and no longer through load()."},
    {.name = "deepspeed",
     .matches =
         [](const Checkpoint& c) { return has_any(c.root, {"ds_version", "ds_config", "dp_world_size"}); },
     .weights = "module",
     .optimizer = "optimizer optimizer_state_dict",
     .bookkeeping = "frozen_param_fragments",
     .step = "global_steps",
     .is_rank_file =
         [](const Checkpoint& c) {
           return c.source.format != "deepspeed" &&
                  (c.root.at("ds_config/zero_optimization/stage").integer() == 3 ||
                   c.root["mp_world_size"].integer() > 1);
         }},
    {.name = "megatron",
     .matches =
         [](const Checkpoint& c) {
           return has(c.root, "checkpoint_version") && has(c.root["args"], "tensor_model_parallel_size") &&
                  has_any(c.root, {"model", "model0"});
         },
     .weights = "model",
     .optimizer = "optimizer",
     .bookkeeping = "rng_state rerun_state_machine",
     .step = "iteration",
     .is_rank_file =
         [](const Checkpoint& c) {
           return c.root.at("args/tensor_model_parallel_size").integer() > 1 ||
                  c.root.at("args/pipeline_model_parallel_size").integer() > 1;
         }},
    {.name = "mmengine",
     .matches =
         [](const Checkpoint& c) {
           return c.root["state_dict"].fields() &&
                  (has(c.root["meta"], "mmengine_version") || has(c.root, "message_hub"));
         },
     .weights = "state_dict",
     .optimizer = "optimizer",
     .bookkeeping = "message_hub param_schedulers",
     .step = "meta/iter",
     .epoch = "meta/epoch",
     .ema = "ema_state_dict",
     .ema_use = EmaUse::swapped,
     .without_optimizer = "MMEngine still loads it through load_from."},
    {.name = "ultralytics",
     .matches =
         [](const Checkpoint& c) {
           return has(c.root, "train_args") && (is_module(c.root["model"]) || is_module(c.root["ema"]));
         },
     .weights = "model ema",
     .optimizer = "optimizer",
     .metric = "train_metrics/fitness",
     .ema = "ema",
     .ema_use = EmaUse::preferred,
     .optimizer_vacancy = Vacancy::none,
     .widens_modules = true},
    {.name = "timm",
     .matches =
         [](const Checkpoint& c) {
           return c.root["state_dict"].fields() && c.root["arch"].text() && c.root["version"].integer() == 2;
         },
     .weights = "state_dict",
     .optimizer = "optimizer",
     .ema = "state_dict_ema",
     .ema_use = EmaUse::preferred,
     .without_optimizer = "timm still loads it, and --resume goes on from its epoch with a fresh optimizer."},
    {.name = "basicsr",
     .matches = [](const Checkpoint& c) { return is_state_dict(c.root["params_ema"]); },
     .weights = "params params_ema",
     .ema = "params_ema",
     .ema_use = EmaUse::preferred},
    {.name = "ema-pytorch",
     .matches = [](const Checkpoint& c) { return has(c.root["ema"], "initted") && has(c.root, "model"); },
     .weights = "model",
     .step = "step",
     .ema = "ema",
     .ema_use = EmaUse::preferred},
    {.name = "keras",
     .matches = [](const Checkpoint& c) { return c.root["model_weights"].fields() != nullptr; },
     .weights = "model_weights",
     .optimizer = "optimizer_weights"},
    // In the weights files of Keras 2, every group is a layer, whatever its name.
    {.name = "keras", .matches = [](const Checkpoint& c) { return has(c.source.metadata, "layer_names"); }},
    {.name = "keras",
     .matches =
         [](const Checkpoint& c) {
           return has(c.source.metadata, "keras_version") ||
                  (c.root["layers"].fields() && c.root["vars"].fields());
         },
     .optimizer = "optimizer"},
    sentence_transformers,
    transformers,
    {.name = "peft",
     .matches = [](const Checkpoint& c) { return has_file(c, "adapter_config.json"); },
     .without_optimizer = transformers.without_optimizer,
     .tied_as = never_tied,
     .weights_files = "adapter_model.safetensors adapter_model.bin",
     .saved_files = "README.md adapter_config.json"},
    {.name = "diffusers",
     .matches =
         [](const Checkpoint& c) {
           return has(config_of(c), "_diffusers_version") || has_file(c, "model_index.json");
         },
     .tied_as = never_tied,
     .weights_files =
         "diffusion_pytorch_model.safetensors diffusion_pytorch_model.bin diffusion_flax_model.msgpack",
     .current_name = name_in_diffusers},
});

}  // namespace

std::span<const Framework> all_frameworks() { return frameworks; }

const Framework& framework_of(const Checkpoint& checkpoint) {
  static constexpr Framework unknown;
  // Each row looks keys up one by one, and none of those holds a tensor, as most of a large state dict do.
  constexpr std::size_t many = 1000;
  if (const Dict* fields = checkpoint.root.fields();
      fields && fields->entries.size() > many && fields->entries[many].second.record()) {
    Dict rest;
    std::ranges::copy_if(fields->entries, std::back_inserter(rest.entries),
                         [](const Dict::Entry& entry) { return !entry.second.record(); });
    return framework_of({.root = std::move(rest), .source = checkpoint.source});
  }
  const auto* found =
      std::ranges::find_if(frameworks, [&](const Framework& row) { return row.matches(checkpoint); });
  return found == frameworks.end() ? unknown : *found;
}

}  // namespace ckpt
