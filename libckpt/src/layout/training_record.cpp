#include "layout/training_record.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "ckpt/fairseq.h"
#include "kernels/numbers.h"
#include "layout/framework.h"
#include "layout/numbered_name.h"
#include "model/graph.h"
#include "model/meta.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Loops save their numbers as Python's, as NumPy's and as tensors.
Value scalar_in(const Value& value) {
  const Tensor* tensor = value.tensor();
  if (!tensor) return value.object() && !value.fields() ? plain(value) : value;
  const bool is_number = tensor->element_count() == 1 && can_decode(tensor->dtype) && !is_meta(*tensor);
  return is_number ? value_at(*tensor, 0) : Value();
}

std::optional<std::int64_t> first_count(const Value& root, std::string_view paths) {
  for (const std::string_view path : split(paths, " ")) {
    if (const auto count = scalar_in(root.at(path)).integer(); count >= 0) return count;
  }
  return std::nullopt;
}

/// A number under a key says nothing of its direction: fairseq's `val_loss` may be an accuracy.
void read_first_metric(const Value& root, std::span<const std::string_view> paths, TrainingRecord& record) {
  for (const std::string_view path : paths) {
    record.score = scalar_in(root.at(path)).number();
    if (!record.score) continue;
    record.metric = path;
    return;
  }
}

/// For a loop with keys of its own. To miss its metric would be to remove its best without asking.
void guess_metric(const Value& root, TrainingRecord& record) {
  for (const std::string prefix : {"", "metrics/"}) {
    for_each_member(prefix.empty() ? root : root["metrics"], [&](const std::string& key, const Value& value) {
      // A running best is only second choice.
      const bool is_wanted =
          record.metric.empty() || (contains(record.metric, "best") && !contains(key, "best"));
      if (!is_wanted || (value.tensor() && contains(key, ".")) || !names_score(key)) return;
      const Value number = scalar_in(value);
      if (!number.number() || number.integer()) return;
      record.metric = prefix + key;
      record.score = number.number();
    });
  }
}

std::string file_name_in(const Value& path) {
  return std::string(last_part(path.text().value_or(""), "/\\"));
}

std::span<const Value> items_of(const Value& list) {
  return list.sequence() ? std::span<const Value>(list.sequence()->items) : std::span<const Value>();
}

/// Flattening all the settings would take longer than opening the file, and only OmegaConf trees need it.
Value fairseq_saving_settings(const Value& root) {
  for (const Value& settings : {root["args"], root.at("cfg/checkpoint")}) {
    if (settings["best_checkpoint_metric"].text()) return settings;
  }
  return fairseq_settings(root);
}

/// Adds what one ModelCheckpoint callback knows. The first that watches a metric gives the run's.
void read_model_checkpoint(const RecordSource& source, std::string_view key, const Value& state,
                           TrainingRecord& record) {
  std::optional<Value> score;
  for_each_member(state["best_k_models"], [&](const std::string& path, const Value& value) {
    if (file_name_in(path) == source.name) score = value;
  });
  const bool is_named_best = file_name_in(state["best_model_path"]) == source.name;
  record.has_trainers_name = record.has_trainers_name == true || score || is_named_best ||
                             file_name_in(state["last_model_path"]) == source.name;
  const std::optional<std::string_view> monitor = state["monitor"].text();
  if (!monitor) return;
  const bool is_chosen = record.metric.empty() && (source.metric.empty() || source.metric == *monitor);
  record.best_names.insert(is_chosen ? record.best_names.begin() : record.best_names.end(),
                           file_name_in(state["best_model_path"]));
  if (!is_chosen) return;
  record.metric = *monitor;
  // `current_score` is that of the last save that made the top k, which need not be this one.
  record.score = scalar_in(score.value_or(is_named_best ? state["best_model_score"] : Value())).number();
  if (contains(key, "'mode': ")) record.maximizes = contains(key, "'mode': 'max'");
}

Value training_arguments(const Source& source) {
  const auto file = std::ranges::find(source.folder, "training_args.bin", &FolderFile::name);
  return file != source.folder.end() && file->checkpoint ? file->checkpoint->root : Value();
}

/// Without the Trainer's arguments, its metric is the one that once had the best value.
std::string metric_of_best_value(const Value& state) {
  const std::optional<double> best = state["best_metric"].number();
  std::string found = best ? "" : "eval_loss";
  const Value history = state["log_history"];
  for (const Value& entry : items_of(history)) {
    for_each_member(entry, [&](const std::string& key, const Value& value) {
      if (found.empty() && key.starts_with("eval_") && value.number() == best) found = key;
    });
  }
  return found;
}

std::string with_eval_prefix(std::string_view metric) {
  return (metric.starts_with("eval_") ? "" : "eval_") + std::string(metric);
}

}  // namespace

void read_fairseq_record(const RecordSource& source, TrainingRecord& record) {
  const Value& root = source.checkpoint.root;
  if (const auto history = items_of(root["optimizer_history"]); !history.empty())
    record.step = first_count(history.back(), "num_updates");
  const Value settings = fairseq_saving_settings(root);
  const std::string_view metric = settings["best_checkpoint_metric"].text().value_or("loss");
  if (source.metric.empty() || source.metric == metric) {
    record.metric = metric;
    record.score = scalar_in(root.at("extra_state/val_loss")).number();
    record.maximizes = settings["maximize_best_checkpoint_metric"].boolean().value_or(false);
  }
  record.series = settings["checkpoint_suffix"].text().value_or("");
  const std::string ending = record.series + ".pt";
  const std::string pattern =
      source.name.ends_with(ending)
          ? parse_numbered_name(source.name.substr(0, source.name.size() - ending.size())).pattern
          : "";
  record.has_trainers_name =
      is_one_of(pattern, {"checkpoint#", "checkpoint_#_#", "checkpoint_best", "checkpoint_last"}) ||
      (pattern.starts_with("checkpoint.best_") && pattern.ends_with('#'));
}

void read_lightning_record(const RecordSource& source, TrainingRecord& record) {
  const Dict* callbacks = source.checkpoint.root["callbacks"].fields();
  if (!callbacks) return;
  for (const auto& [key, state] : callbacks->entries) {
    if (state["best_model_path"].text())
      read_model_checkpoint(source, key.text().value_or(""), state, record);
  }
}

void read_trainer_record(const RecordSource& source, TrainingRecord& record) {
  const Value& state = source.trainer_state;
  const auto has_file = [&](std::string_view name) {
    return std::ranges::count(source.checkpoint.source.folder, name, &FolderFile::name) > 0;
  };
  // A loop of the user's own may call save_pretrained.
  if (!state.fields() && !has_file("training_args.bin")) return;
  record.is_incomplete = has_file("optimizer.pt") && !has_file("scheduler.pt");
  record.step = first_count(state, "global_step");
  record.has_trainers_name = record.step && source.name == "checkpoint-" + std::to_string(*record.step);
  if (!record.step) return;
  if (state["best_model_checkpoint"].text())
    record.best_names = {file_name_in(state["best_model_checkpoint"])};

  const Value arguments = training_arguments(source.checkpoint.source);
  const std::optional<std::string_view> declared = arguments["metric_for_best_model"].text();
  const std::string own = declared ? with_eval_prefix(*declared) : metric_of_best_value(state);
  const std::string metric = source.metric.empty() ? own : with_eval_prefix(source.metric);
  const Value history = state["log_history"];
  if (!items_of(history).empty()) record.origin = std::hash<std::string>()(repr(items_of(history).front()));
  std::map<double, std::int64_t> steps_by_score;
  for (const Value& entry : items_of(history)) {
    const std::optional<double> score = entry[metric].number();
    const std::optional<std::int64_t> step = entry["step"].integer();
    if (!score) continue;
    record.metric = metric;
    if (step == record.step) record.score = score;
    if (step && std::isfinite(*score)) steps_by_score.emplace(*score, *step);
  }
  if (!steps_by_score.empty())
    record.extreme_steps = {steps_by_score.begin()->second, steps_by_score.rbegin()->second};
  if (declared && metric == own) record.maximizes = arguments["greater_is_better"].boolean();
  // The Trainer's own rule where it is not told.
  if (!record.maximizes && metric.ends_with("loss")) record.maximizes = false;
}

TrainingRecord training_record(const RecordSource& source) {
  const Value& root = source.checkpoint.root;
  const Framework& framework = framework_of(source.checkpoint);
  TrainingRecord record{.step = first_count(root, framework.step),
                        .epoch = first_count(root, framework.epoch)};
  // The Trainer saves any module, whether or not it has a config.json that tells its framework.
  if (const auto read = source.trainer_state.fields() ? read_trainer_record : framework.read_record) {
    read(source, record);
  } else if (source.metric.empty()) {
    read_first_metric(root, split(framework.metric, " "), record);
    if (record.metric.empty()) guess_metric(root, record);
  }
  if (!source.metric.empty() && record.metric.empty()) read_first_metric(root, {&source.metric, 1}, record);
  if (const NumberedName name = parse_numbered_name(source.name);
      record.metric.empty() && name.score && (source.metric.empty() || source.metric == name.score_label)) {
    record.metric = name.score_label;
    record.score = name.score;
  }
  return record;
}

}  // namespace ckpt
