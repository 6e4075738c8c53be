#include "merge/model_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "encodings/encoding.h"
#include "layout/folder_inventory.h"
#include "layout/model_home.h"
#include "model/storages.h"
#include "rewrite/folder_files.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// What the names of transformers' classes for the task end in. Empty for a task with no head of its own.
std::string_view class_suffix(const Adapter& adapter) {
  const std::string_view task = adapter.config["task_type"].text().value_or("");
  return task == "SEQ_CLS"        ? "ForSequenceClassification"
         : task == "TOKEN_CLS"    ? "ForTokenClassification"
         : task == "QUESTION_ANS" ? "ForQuestionAnswering"
                                  : "";
}

void set_class(const Value& config, std::string_view suffix) {
  std::string name(config["architectures"]["0"].text().value_or(""));
  if (name.empty()) return;
  name.resize(std::min({name.size(), name.rfind("For"), name.find("LMHeadModel"), name.find("Model")}));
  config.dict()->set("architectures", make_list({name.append(suffix)}));
}

void set_labels(const Value& config, std::int64_t count) {
  const Dict* known = config["id2label"].dict();
  if ((known ? std::ssize(known->entries) : config["num_labels"].integer().value_or(2)) == count) return;
  Dict names;
  Dict ids;
  for (std::int64_t id = 0; id < count; ++id) {
    names.entries.emplace_back(std::to_string(id), fmt::format("LABEL_{}", id));
    ids.entries.emplace_back(fmt::format("LABEL_{}", id), id);
  }
  config.dict()->set("id2label", std::move(names));
  config.dict()->set("label2id", std::move(ids));
  config.dict()->erase("num_labels");
  config.dict()->erase("problem_type");  // transformers tells it from the labels
}

bool lacks_pooler(const Adapter& adapter, BaseWeights& base) {
  const auto is_pooler = [](const BaseWeight& weight) { return contains(weight.name, "pooler"); };
  return adapter.config["task_type"].text() == "SEQ_CLS" && std::ranges::none_of(base.all(), is_pooler) &&
         is_one_of(base.config()["model_type"].text().value_or(""),
                   {"bert", "albert", "deberta", "deberta-v2"});
}

/// Cut short, or padded with zeros, as transformers resizes it.
Tensor resized_logits_bias(const Tensor& bias, std::int64_t size) {
  const std::uint64_t bytes = size * size_of(bias.dtype);
  const StoragePtr padded = concatenate({values_of(bias), zeros(bytes)});
  return make_tensor(bias.dtype, {1, size}, slice(padded, 0, bytes));
}

bool is_own_tokenizer_file(const FolderFile& file) {
  return file.role == FileRole::tokenizer && !contains(file.name, "/");
}

}  // namespace

bool is_in_task_head(const Adapter& adapter, const BaseWeights& base, const std::string& name) {
  return !class_suffix(adapter).empty() && base.config()["model_type"].text() &&
         is_one_of(split(name, ".").front(),
                   {"classifier", "pre_classifier", "classification_head", "score", "qa_outputs"});
}

void declare_task_head(Rewrite& draft, const Adapter& adapter, BaseWeights& base) {
  for (const char* name : {"score.weight", "classifier.weight", "classifier.out_proj.weight",
                           "classification_head.out_proj.weight", "qa_outputs.weight"}) {
    const BaseWeight* head = base.find(name);
    if (!head || !head->is_changed || !is_matrix(&head->values) || !is_in_task_head(adapter, base, name))
      continue;
    if (head->stored && head->stored->shape() == head->values.shape) return;
    const std::int64_t labels = head->values.shape[0];
    set_class(base.config(), class_suffix(adapter));
    set_labels(base.config(), labels);
    draft.notes.push_back(fmt::format("config.json now describes the adapter's head, {}, with {}.", name,
                                      format_count(labels, "label")));
    if (lacks_pooler(adapter, base))
      draft.warnings.push_back(
          coded("left_out",
                "the classifier reads a pooler that neither the base nor the adapter has, so "
                "transformers will draw one at random; train with it in modules_to_save"));
    return;
  }
}

bool resizes_vocabulary(const BaseWeights& base, const BaseWeight& weight, const Shape& shape) {
  const Shape& old = weight.values.shape;
  return base.follows_vocabulary(weight) && shape.size() == old.size() && shape[0] > 0 &&
         std::equal(shape.begin() + 1, shape.end(), old.begin() + 1);
}

void declare_vocabulary(Rewrite& draft, BaseWeights& base, std::int64_t before, std::int64_t after) {
  for (BaseWeight& weight : base.all()) {
    const Shape& shape = weight.values.shape;
    if (last_part(weight.name, ".") == "final_logits_bias" && shape == Shape{1, before}) {
      weight.change(resized_logits_bias(weight.values, after));
    } else if (base.follows_vocabulary(weight) && shape[0] == before) {
      throw Error(fmt::format("the adapter has a vocabulary of {}, and no new {} for the base's of {}",
                              format_count(after), weight.name, format_count(before)),
                  Hint{"save the adapter with save_embedding_layers=True"});
    }
  }
  for (const Value& config : {base.config(), base.config()["text_config"]}) {
    if (config["vocab_size"].integer() == before) config.dict()->set("vocab_size", after);
  }
  draft.notes.push_back(
      fmt::format("The vocabulary goes from {} to {} tokens.", format_count(before), format_count(after)));
}

void drop_adapter_files(Rewrite& draft) {
  const std::vector<std::string> names = drop_files(draft, "files", [](const FolderFile& file) {
    return is_one_of(file.name, {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"});
  });
  if (!names.empty())
    draft.notes.push_back(
        fmt::format("Left behind {}, which transformers would add to the merged weights.", list_some(names)));
}

bool take_tokenizer(Rewrite& draft, const Source& adapter) {
  if (std::ranges::none_of(adapter.folder, is_own_tokenizer_file)) return false;
  std::vector<FolderFile>& folder = draft.checkpoint.source.folder;
  const std::optional<std::string> home = home_of_model(draft.checkpoint.source);
  if (!home) return true;
  const auto adapter_has = [&](std::string_view name) {
    return std::ranges::count(adapter.folder, name, &FolderFile::name) > 0;
  };
  // The loader would lay these over the adapter's tokenizer.
  if (adapter_has("tokenizer_config.json")) {
    drop_files(draft, "files", [&](const FolderFile& file) {
      const std::string name = file.name.starts_with(*home) ? file.name.substr(home->size()) : "";
      return is_one_of(name, {"added_tokens.json", "special_tokens_map.json", "chat_template.jinja",
                              "tokenizer.json"}) &&
             !adapter_has(name);
    });
  }
  std::vector<std::string> names;
  for (const FolderFile& file : adapter.folder) {
    // The tokens at which generation stops go with the tokenizer.
    if (!is_own_tokenizer_file(file) && file.name != "generation_config.json") continue;
    const std::string name = *home + file.name;
    auto place = std::ranges::lower_bound(folder, name, {}, &FolderFile::name);
    if (place == folder.end() || place->name != name) place = folder.insert(place, FolderFile());
    draft.steps.push_back({"files", static_cast<std::int64_t>(place->size() - file.size())});
    *place = file;
    place->name = name;
    place->is_changed = true;
    names.push_back(file.name);
  }
  draft.notes.push_back(fmt::format("Took the adapter's tokenizer: {}.", list_some(names, 8)));
  return true;
}

}  // namespace ckpt
