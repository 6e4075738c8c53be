#include "ckpt/rewrite.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "kernels/numbers.h"
#include "model/graph.h"
#include "rewrite/compact.h"
#include "rewrite/steps.h"
#include "rewrite/tally.h"

namespace ckpt {
namespace {

void retag_as_cpu(Rewrite& draft) {
  std::string device;
  for (TensorRecord* record : all_records(draft.checkpoint.root)) {
    if (record->device != "cpu") device = std::exchange(record->device, "cpu");
  }
  if (!device.empty())
    draft.notes.push_back(
        fmt::format("Storages tagged {} are now tagged cpu, so it loads anywhere.", device));
}

void strip(Rewrite& draft, const RewriteOptions& options, Tally& tally) {
  if (options.use_ema) lay_ema_over_weights(draft);
  const bool dropped_ema = options.drop_ema && drop_sections(draft, Role::ema);
  if (options.use_ema || dropped_ema) tally.record("ema");
  if (dropped_ema && !options.use_ema) {
    draft.warnings.emplace_back(
        "the EMA copy was dropped; --use-ema puts it in place of the weights, and --keep-ema keeps both");
  }
  if (options.drop_optimizer && drop_sections(draft, Role::optimizer)) {
    tally.record("optimizer");
    draft.notes.emplace_back(
        "It can still be evaluated and finetuned. Exact resume is gone with the optimizer state: training "
        "from it starts a fresh optimizer and schedule.");
  }
}

/// Returns how many names it tied.
std::uint64_t tie_copies(const Inventory& inventory, const std::vector<WeightFacts>& facts) {
  std::uint64_t tied = 0;
  for (std::size_t name = 0; name < facts.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    if (!facts[name].copy_of || named.is_training_state()) continue;
    named.tensor() = inventory.tensors[*facts[name].copy_of].tensor();
    ++tied;
  }
  return tied;
}

void tie_and_cast(Rewrite& draft, const RewriteOptions& options, Tally& tally, Progress& progress) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  const auto scan = [&](const ScanRequest& request) {
    return scan_weights(inventory, draw_up_ledger(inventory, 0), request, progress);
  };
  const std::vector<WeightFacts> facts = scan({.duplicates = options.tie, .rounding = options.dtype});
  std::uint64_t tied = tie_copies(inventory, facts);
  if (tied > 0) tally.record("duplicates");
  if (options.dtype) {
    cast_weights(draft, inventory, facts, options);
    tally.record("dtype");
  }
  // Weights that differed only in dtype, or in the bits that were rounded away, are equal now.
  if (options.tie && draft.cast && draft.cast->tensors > 0) {
    const std::uint64_t newly_equal = tie_copies(inventory, scan({.duplicates = true}));
    if (newly_equal > 0) tally.record("duplicates");
    tied += newly_equal;
  }
  if (tied > 0)
    draft.notes.push_back(
        fmt::format("Tied {} to an equal one; every name is still there.", format_count(tied, "weight")));
  if (draft.cast && inventory.layout.first(Role::optimizer)) {
    draft.notes.emplace_back(
        draft.cast->max_error == 0
            ? "It keeps its optimizer state, so training can resume from it."
            : "It keeps its optimizer state, so training can resume from it, though from rounded weights.");
  }
}

}  // namespace

Rewrite rewrite(const Checkpoint& checkpoint, const RewriteOptions& options, Progress& progress) {
  if (options.dtype && !can_encode(*options.dtype))
    throw Error(fmt::format("cannot cast weights to {}", name_of(*options.dtype)));
  return blaming(checkpoint.source.path, [&] {
    Rewrite draft{clone(checkpoint)};
    Tally tally(draft, options.compact || options.dtype);
    strip(draft, options, tally);
    if (options.weights_only) make_weights_only(draft);
    if (options.tie || options.dtype) tie_and_cast(draft, options, tally, progress);
    if (options.to_cpu) retag_as_cpu(draft);
    tally.finish();
    return draft;
  });
}

}  // namespace ckpt
