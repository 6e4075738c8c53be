#include "ckpt/rewrite.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "kernels/numbers.h"
#include "layout/folder_inventory.h"
#include "model/graph.h"
#include "rewrite/folder_files.h"
#include "rewrite/guard.h"
#include "rewrite/steps.h"

namespace ckpt {
namespace {

/// What a file is to the checkpoint: all of it, a folder's main weights, or another of its parts.
enum class Place : std::uint8_t { alone, main, part };

void retag_as_cpu(Rewrite& draft) {
  std::string device;
  for (TensorRecord* record : all_records(draft.checkpoint.root)) {
    if (record->device != "cpu" && record->device != "meta") device = std::exchange(record->device, "cpu");
  }
  if (!device.empty())
    draft.notes.push_back(
        fmt::format("Storages tagged {} are now tagged cpu, so it loads anywhere.", device));
}

void tie_and_cast(Rewrite& draft, const Inventory& inventory, const RewriteOptions& options, Place place,
                  Tally& tally, Progress& progress) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  const std::vector<WeightFacts> facts = scan_weights(inventory, ledger,
                                                      {.duplicates = options.tie,
                                                       .exactness = options.dtype && options.only_if_smaller,
                                                       .rounding = options.dtype,
                                                       .finiteness = options.release},
                                                      progress);
  refuse_diverged(inventory, facts);
  const std::size_t ties = draft.ties.size();
  tie_copies(draft, inventory, ledger, facts, place == Place::alone);
  if (draft.ties.size() > ties) tally.record("duplicates");
  if (!options.dtype) return;
  const std::optional<DType> before = main_dtype(inventory, 2);
  cast_weights(draft, inventory, facts, options);
  tally.record("dtype");
  // A pipeline's loader picks one dtype for its own parts, and fails if another part has its own way.
  declare_dtype(draft, inventory, before, !options.only_if_smaller && place != Place::part);
}

/// What the options could have applied to, in any file.
struct Occasions {
  bool has_ema = false;
  bool has_optimizer = false;
  std::vector<std::string> idle_globs;

  void note(const Inventory& inventory) {
    has_ema = has_ema || !inventory.emas.empty();
    has_optimizer = has_optimizer || inventory.layout.first(Role::optimizer);
    std::erase_if(idle_globs, [&](const std::string& glob) {
      return std::ranges::any_of(
          inventory.tensors, [&](const NamedTensor& named) { return named.is_model && named.matches(glob); });
    });
  }
};

void rewrite_root(Rewrite& draft, const RewriteOptions& options, Place place, Occasions& occasions,
                  Progress& progress) {
  draft.wants_aliases = draft.wants_aliases || options.tie_any;
  Tally tally(draft, options.compact || options.dtype);
  Inventory inventory = take_inventory(draft.checkpoint);
  occasions.note(inventory);
  const bool may_lose_sections =
      !inventory.emas.empty() || (options.drop_optimizer && inventory.layout.first(Role::optimizer));
  strip(draft, inventory, options, tally);
  if (options.weights_only) make_weights_only(draft);
  if (options.tie || options.dtype || options.release) {
    if (may_lose_sections || options.weights_only) inventory = take_inventory(draft.checkpoint);
    tie_and_cast(draft, inventory, options, place, tally, progress);
  }
  if (options.drop_ema && !options.use_ema && !options.drop_any_ema) tell_of_kept_emas(draft, inventory);
  if (options.to_cpu) retag_as_cpu(draft);
  tally.finish();
}

/// `--keep unet.*` and `--keep unet/FILE/*` mean, inside that file, what follows its name.
RewriteOptions options_within(const FolderFile& file, RewriteOptions options) {
  for (std::string& glob : options.keep) {
    for (const std::string& prefix : {file.name + '/', component_prefix(file)}) {
      if (glob.starts_with(prefix)) glob.erase(0, prefix.size());
    }
  }
  return options;
}

void report(Rewrite& draft, const RewriteOptions& options, const Occasions& occasions) {
  if (options.use_ema && !occasions.has_ema)
    throw Error("it has no EMA copy that lies in one file with weights of the same names and shapes",
                Hint{"leave out --use-ema, or name the average's own file"});
  if (options.drop_any_ema && !occasions.has_ema)
    draft.warnings.push_back(coded("no_effect", "it has no EMA copy, so --drop-ema has no effect"));
  if (!occasions.idle_globs.empty()) {
    throw Error(fmt::format("--keep {} matches no weight", shell_quote(occasions.idle_globs.front())),
                Hint{"`ckpt inspect --tensors` lists them"});
  }
  if (draft.cast && occasions.has_optimizer && !options.drop_optimizer) {
    draft.notes.emplace_back(
        draft.cast->max_error == 0
            ? "It keeps its optimizer state."
            : "It keeps its optimizer state, but a run that resumes from it does so from rounded weights.");
  }
}

Rewrite guarded_draft(const Checkpoint& checkpoint, Checkpoint (*copy)(const Checkpoint&)) {
  return blaming(checkpoint.source.path, [&] {
    Rewrite draft{copy(checkpoint)};
    draft.guard = std::make_shared<Guard>(checkpoint, draft.checkpoint.root);
    return draft;
  });
}

}  // namespace

Rewrite begin_rewrite(const Checkpoint& checkpoint) { return guarded_draft(checkpoint, clone); }

Rewrite take_over(const Checkpoint& checkpoint) {
  // A folder keeps its main weights as they were read.
  return guarded_draft(checkpoint, checkpoint.source.folder.empty() ? clone_around_tensors : clone);
}

Rewrite rewrite(Rewrite draft, const RewriteOptions& options, Progress& progress) {
  if (options.dtype && !can_encode(*options.dtype))
    throw Error(fmt::format("cannot cast weights to {}", name_of(*options.dtype)));
  const Source& source = draft.checkpoint.source;
  blaming(source.path, [&] {
    Occasions occasions{
        .has_optimizer = std::ranges::count(source.folder, FileRole::optimizer, &FolderFile::role) > 0,
        .idle_globs = options.dtype ? options.keep : std::vector<std::string>()};
    drop_superseded_files(draft, progress);
    rewrite_root(draft, options, is_model_tree(source) ? Place::main : Place::alone, occasions, progress);
    transform_other_weights(draft, [&](const FolderFile& file) {
      Rewrite part = begin_rewrite(*file.checkpoint);
      const RewriteOptions within = options_within(file, options);
      Occasions own{.idle_globs = within.keep};
      blaming(file.checkpoint->source.path, [&] { rewrite_root(part, within, Place::part, own, progress); });
      occasions.has_ema = occasions.has_ema || own.has_ema;
      for (std::size_t index = 0; index < within.keep.size(); ++index) {
        if (std::ranges::count(own.idle_globs, within.keep[index]) == 0)
          std::erase(occasions.idle_globs, options.keep[index]);
      }
      return part;
    });
    report(draft, options, occasions);
    if (options.use_ema) drop_stale_copies(draft);
    if (options.release || options.scrub) blank_secrets(draft, options.scrub);
  });
  return draft;
}

Rewrite rewrite(const Checkpoint& checkpoint, const RewriteOptions& options, Progress& progress) {
  return rewrite(begin_rewrite(checkpoint), options, progress);
}

}  // namespace ckpt
