#include "commands/trained_models.h"

#include <fmt/format.h>

#include "checkpoints/weights.h"
#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// Models that number their language tokens differently, or place them differently, cannot vote together.
void check_same_languages(const SavedRun& run, const SavedRun& first) {
  for (const char* key : {"langs", "encoder_langtok", "decoder_langtok", "lang_tok_style"}) {
    const Value own = Value(run.settings)[key];
    const Value expected = Value(first.settings)[key];
    if (!own.is_none() && !expected.is_none() && !same_setting(own, expected))
      throw Error(run.path(), fmt::format("it was trained with {} = {}, but {} with {}", key, repr(own),
                                          first.path().string(), repr(expected)));
  }
}

/// A table of learned positions keeps its size, whatever length the flags now allow.
SampleSize positions_of(const SavedRun& run, const Task& task) {
  const auto stored_or = [&](std::string_view key, std::int32_t allowed) {
    const auto stored = Value(run.settings)[key].integer().value_or(0);
    return static_cast<std::int32_t>(std::clamp<std::int64_t>(stored, allowed, 1 << 30));
  };
  return {stored_or("max_source_positions", task.max_size().source),
          stored_or("max_target_positions", task.max_size().target)};
}

}  // namespace

TrainedModels::TrainedModels(Options& options, Count count)
    : options_(options), loading_{{options, "", "Checkpoint"}} {
  const auto paths = loading_.in.text(
      "path",
      count == Count::one ? "the checkpoint" : "the checkpoint; for an ensemble, several joined by colons");
  if (options.is_catalogue()) return;
  if (!paths) throw Error("name the checkpoint with --path");
  if (count == Count::one && contains(*paths, ":"))
    throw Error("--path takes one checkpoint here; only generate and interactive take ensembles");
  for (const std::string_view path : split(*paths, ":")) {
    runs_.push_back(open_saved_run(path, loading_));
    check_same_languages(runs_.back(), runs_.front());
  }
  options.inherit({runs_.front().path(), runs_.front().settings, {"task", "criterion"}});
}

std::vector<std::unique_ptr<Model>> TrainedModels::load(Task& task, const Runtime& runtime) {
  std::vector<std::unique_ptr<Model>> models;
  models.reserve(runs_.size());
  for (SavedRun& run : runs_) {
    models.push_back(load_one(run, task, runtime));
    target_positions_ =
        std::min(target_positions_, models.back()->size_limit().value_or(positions_of(run, task)).target);
  }
  for (const auto& model : models)
    if (const auto limit = model->size_limit()) task.limit_size(*limit);
  return models;
}

std::unique_ptr<Model> TrainedModels::load_one(SavedRun& run, const Task& task,
                                               const Runtime& runtime) const {
  Options own;
  own.inherit({run.path(), run.settings, {"model"}});
  std::unique_ptr<Model> model = configure_model(own)({task, positions_of(run, task), &run.weights});
  if (&run == &runs_.front()) report_idle_overrides(loading_, {&options_, &own});

  model->upgrade(run.weights);
  ParameterStore& store = model->parameters();
  check_weights(store, run.weights, task, loading_.resizes_embeddings);
  if (runtime.packing) {
    read_packed_weights(store, run.weights, *runtime.packing);
    return model;
  }
  store.bind(read_weights(store, run.weights).to(runtime.device, runtime.dtype));
  check_no_overflow(store, run.path());
  return model;
}

}  // namespace ckpt::train
