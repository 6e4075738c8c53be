#include <unordered_map>

#include "ckpt/fairseq.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Collects the settings of groups that repeat one another. The first value that is not None wins.
class Flattener {
 public:
  explicit Flattener(Value cfg) : cfg_(std::move(cfg)) {}

  Dict run() && {
    // A model or task that is a Namespace holds the whole command line, so the true owners go first.
    for (const char* group :
         {"common", "distributed_training", "dataset", "optimization", "checkpoint", "ema", "criterion",
          "optimizer", "lr_scheduler", "task", "model", "bpe", "tokenizer", "bmuf", "scoring", "common_eval",
          "generation", "eval_lm", "interactive"}) {
      add_group(group, cfg_[group]);
    }
    add("arch", cfg_.at("model/_name"));
    return std::move(flat_);
  }

 private:
  void add_group(const std::string& group, const Value& settings) {
    if (!settings.fields()) return;
    for (const auto& [key, value] : settings.fields()->entries) {
      const std::string name(key.text().value_or("_"));
      if (name == "_name" && group != "model" && !value.is_none()) add(group, value);
      if (name.starts_with('_')) continue;
      if (!value.dict() || !is_one_of(name, {"encoder", "decoder", "quant_noise"})) {
        add(name, value);
        continue;
      }
      for (const auto& [inner, inner_value] : value.dict()->entries) {
        if (!inner.text().value_or("_").starts_with('_'))
          add(name + '_' + std::string(*inner.text()), inner_value);
      }
    }
  }

  void add(const std::string& name, Value value) {
    // OmegaConf stores a reference to another setting as "${group.name}".
    if (const std::string_view text = value.text().value_or("");
        text.starts_with("${") && text.ends_with('}')) {
      value = cfg_.at(replace_all(text.substr(2, text.size() - 3), ".", "/"));
    }
    const auto [slot, is_new] = positions_.try_emplace(name, flat_.entries.size());
    if (is_new) flat_.entries.emplace_back(name, Value());
    if (Value& stored = flat_.entries[slot->second].second; stored.is_none()) stored = value;
  }

  Value cfg_;
  Dict flat_;
  std::unordered_map<std::string, std::size_t> positions_;
};

void rename(Dict& settings, std::string_view from, std::string_view to) {
  if (const Value* old = settings.find(from)) {
    const Value value = *old;
    settings.erase(from);
    if (!settings.find(to) || settings.find(to)->is_none()) settings.set(to, value);
  }
}

void upgrade_schedule(const Value& args) {
  Dict& settings = *args.fields();
  if (args["lr"].number()) settings.set("lr", make_list({args["lr"]}));
  if (settings.find("stop_min_lr")) return;
  rename(settings, "min_lr", "stop_min_lr");
  // The cosine schedule used to peak at --max-lr and take --lr as its floor.
  if (args["lr_scheduler"].text() == "cosine" && args["max_lr"].number()) {
    settings.set("min_lr", args.at("lr/0"));
    settings.set("lr", make_list({args["max_lr"]}));
    settings.erase("max_lr");
  }
}

void upgrade(const Value& args) {
  Dict& settings = *args.fields();
  upgrade_schedule(args);
  rename(settings, "remove_bpe", "post_process");
  rename(settings, "max_sentences", "batch_size");
  rename(settings, "max_sentences_valid", "batch_size_valid");
  if (!settings.find("task")) settings.set("task", "translation");
  if (args["data"].sequence()) settings.set("data", args.at("data/0"));
  if (args["raw_text"].boolean() == true) settings.set("dataset_impl", "raw");
  if (args["lazy_load"].boolean() == true) settings.set("dataset_impl", "lazy");
  if (settings.find("max_positions") && !settings.find("max_source_positions")) {
    settings.set("max_source_positions", args["max_positions"]);
    settings.set("max_target_positions", args["max_positions"]);
  }
  if (const auto untied = args["no_tie_adaptive_proj"].boolean()) {
    settings.set("no_decoder_final_norm", true);
    if (!*untied) settings.set("tie_adaptive_proj", true);
  }
  if (const auto final_norm = args["decoder_final_norm"].boolean())
    settings.set("no_decoder_final_norm", !*final_norm);
}

}  // namespace

Dict fairseq_settings(const Value& root) {
  if (const Value stored = plain(root["args"]); stored.fields()) {
    const Value args = *stored.fields();
    upgrade(args);
    return std::move(*args.dict());
  }
  const Value cfg = plain(root["cfg"]);
  return cfg.fields() ? Flattener(cfg).run() : Dict();
}

}  // namespace ckpt
