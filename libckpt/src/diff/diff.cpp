#include "ckpt/diff.h"

#include <algorithm>
#include <array>
#include <map>

#include "analysis/digests.h"
#include "diff/causes.h"
#include "diff/comparison.h"
#include "diff/setting_changes.h"
#include "layout/recognise.h"

namespace ckpt {
namespace {

std::optional<TensorSide> side_of(const Survey& survey, std::optional<std::size_t> name) {
  if (!name) return std::nullopt;
  const NamedTensor& named = survey[*name];
  return TensorSide{named.path, named.dtype_name(), named.shape(), survey.tied_to(*name)};
}

/// What can be said of two tensors of one shape without reading them.
std::optional<Comparison> compare_metadata(const NamedTensor& before, const NamedTensor& after, bool quick) {
  const TensorRecord& old_record = before.record();
  const TensorRecord& new_record = after.record();
  if (is_placeholder(after.name)) return Comparison{true};
  if (old_record.encoding != new_record.encoding || old_record.tensor.shape != new_record.tensor.shape ||
      repr(old_record.quantizer) != repr(new_record.quantizer)) {
    return Comparison{false};
  }
  if (!quick) return std::nullopt;
  const auto old_checksum = declared_checksum(old_record.tensor);
  const auto new_checksum = declared_checksum(new_record.tensor);
  if (!old_checksum || !new_checksum || old_record.tensor.dtype != new_record.tensor.dtype)
    return Comparison{};
  return Comparison{old_checksum == new_checksum};
}

/// One comparison for each match. Names with the same values on both sides share the reading.
std::vector<Comparison> compare_matches(const Survey& before, const Survey& after,
                                        const std::vector<Match>& matches, const DiffOptions& options,
                                        Progress& progress) {
  std::vector<Comparison> results(matches.size());
  std::vector<TensorPair> pairs;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> pair_positions;
  std::vector<std::pair<std::size_t, std::size_t>> awaited;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    const auto& [old_name, new_name, renamed] = matches[index];
    if (!old_name || !new_name || before[*old_name].shape() != after[*new_name].shape()) continue;
    if (const auto known = compare_metadata(before[*old_name], after[*new_name], options.quick)) {
      results[index] = *known;
      continue;
    }
    const auto [position, is_new] =
        pair_positions.try_emplace({before.original(*old_name), after.original(*new_name)}, pairs.size());
    if (is_new) pairs.push_back({&before[*old_name].tensor(), &after[*new_name].tensor(), false});
    const NamedTensor& named = after[*new_name];
    // The stored integers of a quantized tensor are not its values, so their distance would mislead.
    const bool holds_values = named.record().encoding.empty() && !is_quantized(named.tensor().dtype);
    pairs[position->second].measure |= holds_values && (options.all || named.is_weight());
    awaited.emplace_back(index, position->second);
  }
  const std::vector<Comparison> compared = compare(pairs, progress);
  for (const auto& [index, position] : awaited) results[index] = compared[position];
  return results;
}

TensorChange describe(const Survey& before, const Survey& after, const Match& match,
                      const Comparison& comparison) {
  const NamedTensor& named = match.after ? after[*match.after] : before[*match.before];
  TensorChange change{named.path,
                      named.role,
                      Status::unknown,
                      side_of(before, match.before),
                      side_of(after, match.after),
                      comparison.equal};
  if (comparison.products) change.movement = movement_of(*comparison.products);
  if (!change.before || !change.after) {
    change.status = change.after ? Status::added : Status::removed;
  } else if (change.before->shape != change.after->shape) {
    change.status = Status::reshaped;
  } else if (match.renamed) {
    change.status = Status::renamed;
  } else if (comparison.equal) {
    change.status = *comparison.equal ? Status::same : Status::changed;
  }
  return change;
}

/// Goes through the pairs in one order for both sides, so that reordered names are no change.
void mark_ties(const Survey& before, const Survey& after, const std::vector<Match>& matches,
               std::vector<TensorChange>& changes) {
  std::vector<bool> old_seen(before.size());
  std::vector<bool> new_seen(after.size());
  for (std::size_t index = 0; index < matches.size(); ++index) {
    if (!matches[index].before || !matches[index].after) continue;
    auto was_shared = old_seen[before.ledger.names[*matches[index].before].first];
    auto is_shared = new_seen[after.ledger.names[*matches[index].after].first];
    changes[index].tied = is_shared && !was_shared;
    changes[index].untied = was_shared && !is_shared;
    was_shared = is_shared = true;
  }
}

std::vector<ModuleChange> roll_up(const Survey& after, const std::vector<Match>& matches,
                                  const std::vector<Comparison>& comparisons) {
  std::vector<ModuleChange> modules;
  std::vector<simd::Products> totals;
  std::map<std::string, std::size_t> positions;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    if (!comparisons[index].products) continue;
    const NamedTensor& named = after[*matches[index].after];
    if (!named.is_weight() || is_bookkeeping(named.name)) continue;
    const auto [slot, is_new] = positions.try_emplace(module_of(named.name), modules.size());
    if (is_new) {
      modules.push_back({slot->first});
      totals.emplace_back();
    }
    ++modules[slot->second].tensors;
    modules[slot->second].changed += comparisons[index].equal.value_or(false) ? 0 : 1;
    add_to(totals[slot->second], *comparisons[index].products);
  }
  for (std::size_t index = 0; index < modules.size(); ++index)
    modules[index].movement = movement_of(totals[index]);
  return modules;
}

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 7> names = {"same",    "changed",  "added",  "removed",
                                                     "renamed", "reshaped", "unknown"};
  return names.at(static_cast<std::size_t>(status));
}

bool Difference::differs() const {
  const auto is_content = [](const Share& cause) {
    return cause.code != "overhead" && cause.code != "compression";
  };
  const auto is_change = [](const TensorChange& change) {
    if (change.status != Status::same && change.status != Status::unknown) return true;
    return change.tied || change.untied ||
           (change.before->dtype != change.after->dtype && !is_placeholder(change.path));
  };
  return !settings.empty() || !state.empty() || std::ranges::any_of(causes, is_content) ||
         std::ranges::any_of(tensors, is_change);
}

Difference diff(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options,
                Progress& progress) {
  const auto survey = [&](const Checkpoint& checkpoint) {
    return blaming(checkpoint.source.path,
                   [&] { return Survey(checkpoint, options.quick, false, progress); });
  };
  const Survey old_side = survey(before);
  const Survey new_side = survey(after);
  const std::vector<Match> matches = match_names(old_side, new_side, progress);
  const std::vector<Comparison> comparisons = compare_matches(old_side, new_side, matches, options, progress);

  Difference difference{old_side.ledger.file_bytes, new_side.ledger.file_bytes,
                        size_causes(old_side, new_side, matches)};
  compare_settings(old_side, new_side, difference);
  for (std::size_t index = 0; index < matches.size(); ++index) {
    difference.tensors.push_back(describe(old_side, new_side, matches[index], comparisons[index]));
  }
  mark_ties(old_side, new_side, matches, difference.tensors);
  difference.modules = roll_up(new_side, matches, comparisons);
  if (options.quick) {
    difference.unconfirmed = {
        "which tensors are equal or copies, which rests on the files' checksums where they have any",
        "how far the weights moved"};
  }
  return difference;
}

}  // namespace ckpt
