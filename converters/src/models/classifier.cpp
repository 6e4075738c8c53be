#include "models/classifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::string_view heads_prefix = "classification_heads.";
constexpr const char* usual_head = "sentence_classification_head";

/// Empty if there is none.
std::string choose_head(const Mapping& mapping) {
  std::set<std::string> heads;
  for (const std::string& name : mapping.names_below(std::string(heads_prefix)))
    heads.emplace(split(name, ".").at(1));
  for (const char* setting : {"classification_head_name", "ranking_head_name"})
    if (std::string named(mapping.settings[setting].text().value_or("")); heads.contains(named)) return named;
  if (heads.contains(usual_head)) return usual_head;
  if (heads.size() > 1)
    throw Error(fmt::format("it has the heads {}, and transformers takes one",
                            join({heads.begin(), heads.end()}, ", ")),
                Hint{"drop the others with `ckpt edit --drop`"});
  return heads.empty() ? "" : *heads.begin();
}

void describe_for_fairseq(Mapping& mapping, std::int64_t classes) {
  const Value problem = mapping.settings["problem_type"];
  mapping.require(problem.text() != "multi_label_classification",
                  "its problem_type is multi_label_classification");
  mapping.set({{"load_checkpoint_heads", true},
               {"own_task", "sentence_prediction"},
               {"num_classes", classes},
               {"regression_target", problem.text() ? problem.text() == "regression" : classes == 1},
               {"add_prev_output_tokens", !mapping.settings["d_model"].is_none()},
               {"init_token", 0},
               {"separator_token", 2}});

  // transformers makes up LABEL_0, LABEL_1 and so on for classes that have only numbers.
  std::vector<Value> names;
  for (std::int64_t label = 0; label < classes; ++label) {
    const std::string number = std::to_string(label);
    const Value name = mapping.settings["id2label"][number];
    const bool is_made_up = name.is_none() || name.text() == "LABEL_" + number;
    names.push_back(is_made_up ? Value(number) : name.text() ? name : Value(repr(name)));
  }
  mapping.new_settings.set("label_names", make_list(std::move(names)));
}

void describe_for_huggingface(Mapping& mapping, std::int64_t classes) {
  mapping.require(mapping.settings["pooler_activation_fn"].text().value_or("tanh") == "tanh",
                  "its classification head does not use tanh");
  mapping.new_settings.set("num_labels", classes);
  if (mapping.is_on("regression_target")) return mapping.new_settings.set("problem_type", "regression");

  const Value names = mapping.settings["label_names"];
  if (!names.sequence() || std::ssize(names.sequence()->items) != classes) {
    if (classes > 1)
      mapping.warn("unnamed_classes",
                   "it does not name its classes, so transformers will call them LABEL_0, LABEL_1 and so on");
    return;
  }
  Dict id2label;
  Dict label2id;
  for (const Value& name : names.sequence()->items) {
    label2id.entries.emplace_back(name, id2label.entries.size());
    id2label.entries.emplace_back(std::to_string(id2label.entries.size()), name);
  }
  mapping.set({{"id2label", std::move(id2label)}, {"label2id", std::move(label2id)}});
}

}  // namespace

bool map_classifier(Mapping& mapping, const std::string& prefix) {
  const NamePair head{
      fmt::format("{}{}.", heads_prefix, mapping.to_fairseq() ? usual_head : choose_head(mapping)), prefix};
  const std::int64_t classes = mapping.size_of(mapping.from(head) + "out_proj.weight", 0);
  if (classes > 0) {
    for (const char* module : {"dense", "out_proj"}) mapping.move_module(head + same_name(module));
    (mapping.to_fairseq() ? describe_for_fairseq : describe_for_huggingface)(mapping, classes);
  }
  mapping.leave_out(std::string(heads_prefix));
  return classes > 0;
}

}  // namespace ckpt
