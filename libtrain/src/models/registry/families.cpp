#include <fmt/ranges.h>

#include "ckpt/error.h"
#include "models/conv_s2s/conv_s2s.h"
#include "models/fconv/fconv.h"
#include "models/model.h"
#include "models/transformer/bart.h"
#include "models/transformer/language_model.h"
#include "models/transformer/multilingual.h"
#include "models/transformer/roberta.h"
#include "models/transformer/transformer.h"

namespace ckpt::train {
namespace {

struct Family {
  std::string name;
  std::vector<Architecture> architectures;
  ModelFactory (*configure)(const OptionGroup&);
  std::vector<Goal> goals{Goal::translation};
  /// It has a part for each of a task's directions.
  bool has_directions = false;

  bool suits(const Task& task) const {
    return std::ranges::count(goals, task.goal()) > 0 && has_directions == !task.directions().empty();
  }
};

std::vector<Family> families() {
  return {{"transformer", transformer_architectures(), configure_transformer},
          {"multilingual_transformer",
           multilingual_architectures(),
           configure_multilingual_transformer,
           {Goal::translation},
           true},
          {"bart", bart_architectures(), configure_bart, {Goal::translation, Goal::labels}},
          {"marian", marian_architectures(), configure_marian},
          {"transformer_lm", language_model_architectures(), configure_language_model, {Goal::next_tokens}},
          {"roberta",
           roberta_architectures(),
           configure_roberta,
           {Goal::masked_tokens, Goal::labels, Goal::ranking}},
          {"fconv", conv_s2s_architectures(), configure_conv_s2s},
          {"fconv_lm", conv_lm_architectures(), configure_conv_lm, {Goal::next_tokens}},
          {"fconv_self_att", fconv_architectures(), configure_fconv}};
}

/// The same factory, refusing the tasks that the family cannot learn.
ModelFactory for_its_goals(const Family& family, const std::string& architecture, ModelFactory make) {
  return [family, architecture, make = std::move(make)](const ModelContext& context) {
    if (family.suits(context.task)) return make(context);
    std::vector<std::string> able;
    for (const Family& other : families())
      if (other.suits(context.task)) able.push_back(other.architectures.front().name);
    throw Error(fmt::format("the model {}{} does not suit this --task, which takes --arch {}", architecture,
                            context.stored ? " of " + context.stored->file.string() : "",
                            fmt::join(able, " or ")));
  };
}

/// What a Hugging Face folder said beyond the architecture goes on to the checkpoints, and so to an export.
void carry_origin(const OptionGroup& in) {
  const Value stored = in.options().stored().values;
  for (const char* key : {"huggingface_model_type", "huggingface_special_ids", "huggingface_generation"})
    if (!stored[key].is_none()) in.record(key, stored[key]);
  if (!stored["generation_defaults"].dict()) return;

  Dict defaults = *stored["generation_defaults"].dict();
  // transformers stops after 20 tokens where a model names no limit, which would cut most outputs short.
  const Value stated = stored["huggingface_generation"];
  if (stated["max_length"].integer().value_or(20) == 20 && stated["max_new_tokens"].is_none())
    defaults.erase("max_new_tokens");
  if (Value(in.options().settings("task"))["prepend_bos"].boolean() != true) defaults.erase("forced_bos");
  in.record("generation_defaults", std::move(defaults));
}

}  // namespace

ModelFactory configure_model(Options& options) {
  const OptionGroup in(options, "model", "Model");
  std::vector<std::string> names;
  for (const Family& family : families())
    for (const Architecture& architecture : family.architectures) names.push_back(architecture.name);
  const std::string chosen = in.choice("arch|a", "", names, "the model, with defaults for its options");
  in.record("_name", chosen);
  carry_origin(in);

  for (const Family& family : families()) {
    const OptionGroup own = in.under("--arch " + family.name + "...");
    const auto architecture = std::ranges::find(family.architectures, chosen, &Architecture::name);
    if (architecture != family.architectures.end()) {
      options.preset(architecture->preset);
      return for_its_goals(family, chosen, family.configure(own));
    }
    if (options.is_catalogue()) family.configure(own);
  }
  if (options.is_catalogue()) return {};
  if (options.stored().file.empty()) throw Error("choose a model with --arch, such as --arch transformer");
  throw Error(options.stored().file,
              "it does not say which model it holds; give --arch and its options to train, "
              "and the same settings in --model-overrides to other commands");
}

}  // namespace ckpt::train
