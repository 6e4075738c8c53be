#include "models/models.h"

#include <fmt/format.h>

#include "ckpt/fairseq.h"
#include "layout/fairseq_groups.h"
#include "layout/layout.h"
#include "models/mapping.h"
#include "rewrite/compact.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr const char* supported = "RoBERTa, XLM-R and M2M-100-style transformers";

/// Replaces the graph, and credits the change in size.
void replace_root(Rewrite& draft, const Value& root) {
  const std::uint64_t before = data_size(draft.checkpoint.root).plain;
  draft.checkpoint.root = root;
  compact(root);
  draft.steps.push_back({"removed", growth(data_size(root).plain, before)});
}

}  // namespace

void map_to_huggingface(Rewrite& draft) {
  if (detect_layout(draft.checkpoint).name != "fairseq") {
    throw Error(
        "a Hugging Face folder needs a config.json, and this is neither a fairseq checkpoint nor a folder "
        "that has one; "
        "open the model's folder, or write the weights alone with --to safetensors");
  }
  const Value settings = fairseq_settings(draft.checkpoint.root);
  RewriteOptions options = strip_options();
  options.tie = true;
  Rewrite stripped = rewrite(draft.checkpoint, options);
  std::erase_if(stripped.steps,
                [](const Share& step) { return step.code == "compression"; });  // counted already
  draft.steps.insert(draft.steps.end(), stripped.steps.begin(), stripped.steps.end());
  draft.warnings.insert(draft.warnings.end(), stripped.warnings.begin(), stripped.warnings.end());
  std::swap(draft.checkpoint, stripped.checkpoint);

  Mapping mapping(draft, Side::fairseq, settings);
  const bool is_roberta = mapping.count_layers("encoder.sentence_encoder.layers.") > 0;
  if (!is_roberta && mapping.count_layers("encoder.layers.") == 0) {
    throw Error(fmt::format("its architecture, {}, has no mapping to Hugging Face; there are ones for {}",
                            repr(settings["arch"]), supported));
  }
  replace_root(draft, is_roberta ? map_roberta(mapping) : map_m2m100(mapping));
  mapping.new_settings.set("torch_dtype",
                           "float32");  // the folder's writer corrects it to that of the weights
  draft.checkpoint.source.metadata = Dict{{"config", std::move(mapping.new_settings)}};
  draft.notes.emplace_back(
      "It holds the model and its config.json. The training state and the tokenizer are not in it.");
}

void map_to_fairseq(Rewrite& draft) {
  const Value config = draft.checkpoint.source.metadata["config"];
  const std::string type(config["model_type"].text().value_or(""));
  if (type.empty())
    throw Error("--to fairseq takes a Hugging Face folder with its config.json; open that folder");
  if (!is_one_of(type, {"roberta", "xlm-roberta", "m2m_100"})) {
    throw Error(
        fmt::format("its model_type, {}, has no mapping to fairseq; there are ones for {}", type, supported));
  }
  Mapping mapping(draft, Side::huggingface, config);
  const Value model = type == "m2m_100" ? map_m2m100(mapping) : map_roberta(mapping);
  // The least that fairseq loads: it wants a history and an extra_state even to evaluate.
  const Value history = Dict{{"criterion_name", "CrossEntropyCriterion"},
                             {"optimizer_name", "FairseqAdam"},
                             {"lr_scheduler_state", Dict()},
                             {"num_updates", 0}};
  replace_root(draft, Dict{{"args", {}},
                           {"cfg", fairseq_groups(std::move(mapping.new_settings))},
                           {"model", model},
                           {"optimizer_history", make_list({history})},
                           {"extra_state", Dict()}});
  draft.checkpoint.source.metadata = {};
}

}  // namespace ckpt
