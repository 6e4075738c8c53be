#include "training/resume.h"

#include "ckpt/error.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

/// Of what we keep under `extra_state/ckpt` and `last_optimizer_state/ckpt`.
constexpr std::int64_t format_version = 1;

/// Counts that no run reaches, and that leave room to compute with.
std::int64_t count_in(const Value& value, std::int64_t lowest) {
  constexpr std::int64_t highest = std::int64_t{1} << 40;
  return std::clamp(value.integer().value_or(lowest), lowest, highest);
}

Value optional_number(std::optional<double> number) { return number ? Value(*number) : Value(); }

/// From settings, or a stage, that have the names of the flags.
BatchLimits limits_in(const Value& settings) {
  const auto limit = [&](std::string_view key) {
    return settings[key].integer() ? std::optional(count_in(settings[key], 1)) : std::nullopt;
  };
  return {limit("max_tokens"), limit("batch_size"), limit("required_batch_size_multiple").value_or(8)};
}

Value export_stages(const std::vector<Bookmark::Stage>& stages) {
  const auto limit = [](std::optional<std::int64_t> count) { return count ? Value(*count) : Value(); };
  std::vector<Value> list;
  list.reserve(stages.size());
  for (const auto& [limits, batches] : stages) {
    list.emplace_back(Dict{{"max_tokens", limit(limits.max_tokens)},
                           {"batch_size", limit(limits.max_sentences)},
                           {"required_batch_size_multiple", limits.size_multiple},
                           {"batches", batches}});
  }
  return make_list(std::move(list));
}

void restore_position(const SavedRun& run, RunState& state) {
  const Value extra = run.root()["extra_state"];
  state.epoch = count_in(extra.at("train_iterator/epoch"), 1);
  // The stored position counts the batches of one rank.
  const std::int64_t ranks =
      std::min<std::int64_t>(count_in(Value(run.settings)["distributed_world_size"], 1), 1 << 20);
  state.bookmark.batches = count_in(extra.at("train_iterator/iterations_in_epoch"), 0) * ranks +
                           count_in(extra.at("ckpt/odd_batches"), 0);
  if (const Value cursor = extra.at("ckpt/cursor"); cursor.sequence())
    for (const Value& number : cursor.sequence()->items) state.bookmark.cursor.push_back(count_in(number, 0));
  if (const Value stages = extra.at("ckpt/earlier_batches"); stages.sequence())
    for (const Value& stage : stages.sequence()->items)
      state.bookmark.earlier.push_back({limits_in(stage), count_in(stage["batches"], 0)});
  if (const BatchLimits limits = limits_in(run.settings); limits.max_tokens || limits.max_sentences)
    state.bookmark.limits = limits;
  const Value first_epoch = extra.at("ckpt/first_epoch");
  state.first_epoch = first_epoch.is_none() ? state.epoch : std::min(state.epoch, count_in(first_epoch, 1));
}

void restore_scores(const SavedRun& run, const SaveOptions& saving, RunState& state) {
  const Value extra = run.root()["extra_state"];
  state.seconds = number_in(extra["previous_training_time"]).value_or(0);
  if (Value(run.settings)["best_checkpoint_metric"].text().value_or("loss") != saving.metric) return;
  // The scores of another folder may be of other data, and then this one would never get a best checkpoint.
  if (std::error_code ignored; !equivalent(absolute(run.path()).parent_path(), saving.folder, ignored))
    return;
  const std::optional<double> best = number_in(extra["best"]);
  if (exists(saving.best_path())) state.best_saved_score = best;
  state.best_score = extra["ckpt"].is_none() ? best : extra.at("ckpt/best_score").number();
  state.stalled_validations = count_in(extra.at("ckpt/stalled_validations"), 0);
}

Resumption resume(SavedRun run, const RestoreOptions& options, const SaveOptions& saving) {
  if (run.root().at("extra_state/ckpt/version").integer() > format_version)
    throw Error(run.path(),
                "a newer release wrote it; upgrade, or take its weights with --finetune-from-model");
  const bool has_optimizer = !run.root()["last_optimizer_state"].is_none();
  if (!has_optimizer && !options.resets_optimizer)
    warn("{} has no optimizer state, so the optimizer, the count of updates and the warm-up start afresh",
         run.path().string());

  const bool takes_optimizer = has_optimizer && !options.resets_optimizer;
  Resumption result{std::move(run), takes_optimizer, takes_optimizer && !options.resets_schedule, true};
  if (takes_optimizer) result.state.updates = count_in(result.history()["num_updates"], 0);
  if (!options.resets_data) restore_position(result.run, result.state);
  if (!options.resets_optimizer && !options.resets_meters) restore_scores(result.run, saving, result.state);
  return result;
}

}  // namespace

Value Resumption::history() const {
  const Sequence* history = run.root()["optimizer_history"].sequence();
  return history && !history->items.empty() ? history->items.back() : Value();
}

std::optional<Resumption> find_resumption(const RestoreOptions& restore, const SaveOptions& saving,
                                          const LoadOptions& loading) {
  const bool names_file = restore.file != saving.last_path().filename();
  if (names_file + restore.pretrained.has_value() + restore.once.has_value() > 1)
    throw Error("give only one of --restore-file, --finetune-from-model and --continue-once");
  if (restore.pretrained &&
      (restore.resets_optimizer || restore.resets_schedule || restore.resets_data || restore.resets_meters))
    throw Error(
        "--finetune-from-model resets everything at the first launch; leave out the --reset-... flags");

  if (names_file) return resume(open_saved_run(restore.file, loading), restore, saving);
  if (exists(symlink_status(saving.last_path()))) {
    Resumption own = resume(open_saved_run(saving.last_path(), loading), restore, saving);
    own.is_own_run = true;
    return own;
  }
  if (restore.once) return resume(open_saved_run(*restore.once, loading), restore, saving);
  if (restore.pretrained) return Resumption{open_saved_run(*restore.pretrained, loading)};
  if (restore.in.options().given("restore-file") && std::filesystem::exists(restore.file))
    throw Error(saving.last_path(), fmt::format("there is no such file. For the one in this folder, give "
                                                "--restore-file ./{}",
                                                restore.file));
  return std::nullopt;
}

Dict export_run_state(const RunState& state, std::optional<double> score, std::int64_t ranks) {
  const std::vector<std::int64_t>& cursor = state.bookmark.cursor;
  Dict extra{{"train_iterator", Dict{{"version", 2},
                                     {"epoch", state.epoch},
                                     {"iterations_in_epoch", state.bookmark.batches / ranks},
                                     {"shuffle", true}}},
             {"previous_training_time", state.seconds},
             {"val_loss", optional_number(score)},
             {"ckpt", Dict{{"version", format_version},
                           {"first_epoch", state.first_epoch},
                           // What is left over once a run has changed its number of ranks.
                           {"odd_batches", state.bookmark.batches % ranks},
                           {"cursor", make_list(std::vector<Value>(cursor.begin(), cursor.end()))},
                           {"earlier_batches", export_stages(state.bookmark.earlier)},
                           {"best_score", optional_number(state.best_score)},
                           {"stalled_validations", state.stalled_validations}}}};
  if (state.best_saved_score) extra.set("best", *state.best_saved_score);
  return extra;
}

}  // namespace ckpt::train
