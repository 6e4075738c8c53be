#include "checkpoints/stored_config.h"

#include "options/search_options.h"

namespace ckpt::train {
namespace {

/// fairseq builds a model or a task from a Namespace of all the settings, its own prevailing.
Value legacy_namespace(const Options& options, const std::string& group) {
  Dict settings = options.settings();
  for (const auto& [key, value] : options.settings(group).entries) settings.set(*key.text(), value);
  return make_namespace(std::move(settings));
}

/// fairseq's from_pretrained starts its search from the stored defaults.
Dict default_search() {
  Options options;
  const SearchOptions declared{{options, "generation", ""}};
  for (const char* required : {"print_alignment", "replace_unk"}) declared.in.record(required, {});
  return options.settings();
}

}  // namespace

Value stored_config(const Options& options) {
  Dict config{{"_name", Value()}};
  for (const char* group : {"common", "distributed_training", "dataset", "optimization", "checkpoint",
                            "criterion", "optimizer", "lr_scheduler", "ema"}) {
    Dict settings = options.settings(group);
    settings.erase(group);  // the flag that chose among alternatives, which is `_name` here
    config.set(group, std::move(settings));
  }
  config.set("model", legacy_namespace(options, "model"));
  config.set("task", legacy_namespace(options, "task"));
  config.set("generation", default_search());
  config.set("bpe", {});
  config.set("tokenizer", {});
  return config;
}

}  // namespace ckpt::train
