#include "ckpt/diff.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "analysis/digests.h"
#include "ckpt/streaming.h"
#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "diff/causes.h"
#include "diff/comparison.h"
#include "diff/file_changes.h"
#include "diff/setting_changes.h"
#include "layout/numeric_order.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::optional<TensorSide> side_of(const Survey& survey, std::optional<std::size_t> name) {
  if (!name) return std::nullopt;
  const NamedTensor& named = survey[*name];
  return TensorSide{named.path, named.dtype_name(), named.shape(), survey.tied_to(*name)};
}

/// The stored integers of a quantized tensor are not its values, so their distance would mislead.
bool holds_values(const NamedTensor& named) { return named.form != Form::codes && named.form != Form::shard; }

/// The numbers that a tensor stands for. Null for a shard, and for codes that ckpt cannot decode.
std::optional<Tensor> true_values(const NamedTensor& named) {
  if (holds_values(named)) return named.form == Form::meta ? std::nullopt : std::optional(named.tensor());
  if (!named.logical || !named.logical->decode) return std::nullopt;
  try {
    return named.logical->decode();
  } catch (const Error& error) {
    if (error.names_file()) throw;
    return std::nullopt;
  }
}

/// Both sides' values, if one is quantized and they can be had.
std::optional<std::pair<Tensor, Tensor>> decode_pair(const NamedTensor& before, const NamedTensor& after) {
  if (before.form != Form::codes && after.form != Form::codes) return std::nullopt;
  const std::optional<Tensor> old_values = true_values(before);
  const std::optional<Tensor> new_values = true_values(after);
  if (!old_values || !new_values) return std::nullopt;
  return std::pair(*old_values, *new_values);
}

/// What can be said of two tensors of one shape without reading them.
std::optional<Comparison> compare_metadata(const NamedTensor& before, const NamedTensor& after, bool quick) {
  const TensorRecord& old_record = before.record();
  const TensorRecord& new_record = after.record();
  if (before.form == Form::placeholder || after.form == Form::placeholder) return Comparison{true};
  if (before.form == Form::meta || after.form == Form::meta) return Comparison{};
  // Values that are encoded in two ways may be near or far: only decoding would tell.
  const bool has_codes = !holds_values(before) || !holds_values(after);
  if (old_record.tensor.shape != new_record.tensor.shape ||
      (has_codes && (before.form != after.form || before.dtype_name() != after.dtype_name())))
    return Comparison{};
  if (repr(old_record.quantizer) != repr(new_record.quantizer)) return Comparison{false};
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
  std::deque<std::pair<Tensor, Tensor>> decoded;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    const auto& [old_name, new_name, renamed] = matches[index];
    if (!old_name || !new_name || before[*old_name].shape() != after[*new_name].shape()) continue;
    if (auto values = options.quick ? std::nullopt : decode_pair(before[*old_name], after[*new_name])) {
      decoded.push_back(std::move(*values));
      awaited.emplace_back(index, pairs.size());
      pairs.push_back({&decoded.back().first, &decoded.back().second, true});
      continue;
    }
    if (const auto known = compare_metadata(before[*old_name], after[*new_name], options.quick)) {
      results[index] = *known;
      continue;
    }
    const auto [position, is_new] =
        pair_positions.try_emplace({before.original(*old_name), after.original(*new_name)}, pairs.size());
    if (is_new) pairs.push_back({&before[*old_name].tensor(), &after[*new_name].tensor(), false});
    const NamedTensor& named = after[*new_name];
    pairs[position->second].measure |=
        holds_values(named) && (options.all || options.tolerance || named.is_weight());
    awaited.emplace_back(index, position->second);
  }
  const std::vector<Comparison> compared = compare(pairs, options.tolerance, progress);
  for (const auto& [index, position] : awaited) results[index] = compared[position];
  return results;
}

/// A quantized weight is one tensor. Once its values are measured, its scales are no change of their own.
void drop_decoded_parts(const Survey& before, const Survey& after, std::vector<Match>& matches,
                        std::vector<Comparison>& comparisons) {
  std::unordered_set<const void*> parts;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    if (!comparisons[index].products) continue;
    for (const NamedTensor* named : {&before[*matches[index].before], &after[*matches[index].after]}) {
      if (!named->logical) continue;
      for (const Value& part : named->logical->parts) parts.insert(part.identity());
    }
  }
  std::size_t kept = 0;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    const Match match = matches[index];
    if (parts.contains((match.after ? after[*match.after] : before[*match.before]).value.identity()))
      continue;
    matches[kept] = match;
    comparisons[kept++] = comparisons[index];
  }
  matches.resize(kept);
  comparisons.resize(kept);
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
    change.status = *comparison.equal ? Status::same : comparison.is_close ? Status::close : Status::changed;
  }
  return change;
}

/// Hands each change to `visit`, and returns the paths of the pairs whose values were not compared.
std::vector<std::string> visit_changes(const Survey& before, const Survey& after,
                                       const std::vector<Match>& matches,
                                       const std::vector<Comparison>& comparisons,
                                       const ChangeVisitor& visit) {
  // Ties are marked in one order for both sides, so that reordered names are no change.
  std::vector<bool> old_seen(before.size());
  std::vector<bool> new_seen(after.size());
  std::vector<std::string> uncompared;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    TensorChange change = describe(before, after, matches[index], comparisons[index]);
    if (change.before && change.after) {
      auto was_shared = old_seen[before.ledger.names[*matches[index].before].first];
      auto is_shared = new_seen[after.ledger.names[*matches[index].after].first];
      change.tied = is_shared && !was_shared;
      change.untied = was_shared && !is_shared;
      was_shared = is_shared = true;
      if (change.status != Status::reshaped && !change.equal) uncompared.push_back(change.path);
    }
    visit(std::move(change));
  }
  return uncompared;
}

/// Counters, such as BatchNorm's `num_batches_tracked`, are no weights that could move.
bool is_counter(const NamedTensor& named) {
  const DType dtype = named.tensor().dtype;
  return !is_floating(dtype) && !is_complex(dtype) && named.tensor().element_count() == 1;
}

std::vector<ModuleChange> roll_up(const Survey& before, const Survey& after,
                                  const std::vector<Match>& matches,
                                  const std::vector<Comparison>& comparisons) {
  std::vector<ModuleChange> modules;
  std::vector<simd::Products> totals;
  std::unordered_map<std::string, std::size_t> positions;
  for (std::size_t index = 0; index < matches.size(); ++index) {
    if (!matches[index].before || !matches[index].after) continue;
    const NamedTensor& named = after[*matches[index].after];
    if (!named.is_weight() || named.is_for_loader() || is_counter(named)) continue;
    const auto [slot, is_new] = positions.try_emplace(module_of(named.name), modules.size());
    if (is_new) {
      modules.push_back({slot->first});
      totals.emplace_back();
    }
    ModuleChange& module = modules[slot->second];
    const Comparison& comparison = comparisons[index];
    const bool is_reshaped = before[*matches[index].before].shape() != named.shape();
    ++module.tensors;
    module.changed += is_reshaped || comparison.equal == false ? 1 : 0;
    module.unknown += !is_reshaped && !comparison.equal ? 1 : 0;
    const DType dtype = named.tensor().dtype;
    const bool is_scale = named.form == Form::scales && !named.name.ends_with("bias");
    if (!comparison.products || is_scale ||
        !(is_floating(dtype) || is_complex(dtype) || named.form == Form::codes))
      continue;
    ++module.measured;
    add_to(totals[slot->second], *comparison.products);
  }
  for (std::size_t index = 0; index < modules.size(); ++index)
    modules[index].movement = movement_of(totals[index]);
  sort_numerically(modules, [](const ModuleChange& module) { return std::string_view(module.name); });
  return modules;
}

void keep_only(const std::vector<std::string>& globs, const Survey& before, const Survey& after,
               std::vector<Match>& matches) {
  const auto is_chosen = [&](const Match& match, const std::string& glob) {
    return (match.before && before[*match.before].matches(glob)) ||
           (match.after && after[*match.after].matches(glob));
  };
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(matches, [&](const Match& match) { return is_chosen(match, glob); }))
      throw Error("--only " + shell_quote(glob) + " matches no tensor",
                  Hint{"`ckpt inspect --tensors` lists them"});
  }
  std::erase_if(matches, [&](const Match& match) {
    return std::ranges::none_of(globs, [&](const std::string& glob) { return is_chosen(match, glob); });
  });
}

std::vector<std::string> left_open(const Difference& difference, std::vector<std::string> names) {
  if (difference.options.quick) {
    return {"which tensors are equal or copies, which rests on the files' checksums where they have any",
            "how far the weights moved"};
  }
  for (const FileChange& change : difference.files) {
    if (change.status == Status::unknown) names.push_back(change.name);
  }
  if (names.empty()) return {};
  return {"the values of " + list_some(names) + ", which are encoded in different ways or cannot be read"};
}

}  // namespace

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 8> names = {"same",    "changed",  "added",   "removed",
                                                     "renamed", "reshaped", "unknown", "close"};
  return names.at(static_cast<std::size_t>(status));
}

bool Difference::differs() const {
  const bool counts_storage = !options.tolerance;
  const auto is_content = [](const Share& cause) {
    return !is_one_of(cause.code, {"overhead", "compression", "files"});
  };
  const auto is_change = [&](const TensorChange& change) {
    if (!change.before || !change.after) return true;
    const bool is_recast = change.before->dtype != change.after->dtype && !is_placeholder(change.path);
    switch (change.status) {
      case Status::same:
      case Status::close: return counts_storage && (change.tied || change.untied || is_recast);
      case Status::unknown: return !counts_storage || change.tied || change.untied || is_recast;
      default: return true;
    }
  };
  const auto is_changed_file = [](const FileChange& change) {
    return change.status != Status::unknown && change.role != FileRole::log &&
           change.role != FileRole::hidden;
  };
  return !settings.empty() || !state.empty() || std::ranges::any_of(files, is_changed_file) ||
         (counts_storage && options.only.empty() && std::ranges::any_of(causes, is_content)) ||
         std::ranges::any_of(tensors, is_change);
}

Difference diff(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options,
                Progress& progress) {
  std::vector<TensorChange> tensors;
  const auto list = [&](TensorChange change) { tensors.push_back(std::move(change)); };
  Difference difference = diff_streaming(before, after, options, list, progress);
  difference.tensors = std::move(tensors);
  return difference;
}

Difference diff_streaming(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options,
                          const ChangeVisitor& visit, Progress& progress) {
  const auto survey = [&](const Checkpoint& checkpoint) {
    return blaming(checkpoint.source.path,
                   [&] { return Survey(checkpoint, options.quick, false, progress); });
  };
  const Survey old_side = survey(before);
  const Survey new_side = survey(after);
  std::vector<Match> matches = match_names(old_side, new_side, progress);
  Difference difference{old_side.ledger.file_bytes, new_side.ledger.file_bytes,
                        size_causes(old_side, new_side, matches)};
  difference.options = options;
  if (options.only.empty()) {
    compare_settings(old_side, new_side, difference);
    difference.files = compare_files(before.source, after.source, options.quick, progress);
  } else {
    keep_only(options.only, old_side, new_side, matches);
  }
  std::vector<Comparison> comparisons = compare_matches(old_side, new_side, matches, options, progress);
  drop_decoded_parts(old_side, new_side, matches, comparisons);
  std::vector<std::string> uncompared = visit_changes(old_side, new_side, matches, comparisons, visit);
  if (!options.quick) difference.modules = roll_up(old_side, new_side, matches, comparisons);
  difference.unconfirmed = left_open(difference, std::move(uncompared));
  for (const Source* source : {&before.source, &after.source}) {
    if (std::ranges::count(source->warnings, "unread", warning_code) > 0)
      difference.unconfirmed.push_back("what was not read of " + source->path.string());
  }
  return difference;
}

}  // namespace ckpt
