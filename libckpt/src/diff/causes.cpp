// Each file is split into the same terms by its ledger, so the differences of the terms sum to that of the
// files: overhead, compression, unreachable bytes, optimizer, EMA, extra copies, and the distinct tensors.
// Only the last term needs the names paired.

#include "diff/causes.h"

#include <algorithm>
#include <array>
#include <map>

#include "ckpt/diff.h"
#include "support/limits.h"

namespace ckpt {
namespace {

using Terms = std::map<std::string, std::int64_t>;

void add_totals(const Survey& survey, int sign, Terms& terms) {
  const auto add = [&](const char* code, std::uint64_t bytes) {
    terms[code] += sign * static_cast<std::int64_t>(bytes);
  };
  const std::uint64_t files = std::min(other_file_bytes(survey.checkpoint.source), survey.ledger.overhead);
  add("files", files);
  add("overhead", survey.ledger.overhead - files);
  add("unreachable", survey.ledger.unreachable());
  add("optimizer", survey.bytes_of(Role::optimizer));
  add("ema", survey.bytes_of(Role::ema));
  for (const Ledger::Stored& stored : survey.ledger.storages) {
    terms["compression"] += sign * growth(stored.storage->size(), stored.storage->stored_size());
  }
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey.facts[name].copy_of) add("duplicates", survey.ledger.names[name].bytes);
  }
}

/// Hands out the bytes of each distinct tensor once, to the first of its names that asks.
class DistinctBytes {
 public:
  explicit DistinctBytes(const Survey& survey) : survey_(survey), claimed_(survey.size()) {}

  std::optional<std::int64_t> claim(std::optional<std::size_t> name) {
    if (!name) return std::nullopt;
    const std::size_t original = survey_.original(*name);
    if (claimed_[original] || survey_[original].is_training_state()) return std::nullopt;
    claimed_[original] = true;
    return survey_.ledger.names[original].bytes;
  }

 private:
  const Survey& survey_;
  std::vector<bool> claimed_;
};

void add_pair(const NamedTensor& before, std::int64_t old_bytes, const NamedTensor& after,
              std::int64_t new_bytes, Terms& terms) {
  const auto old_size = static_cast<std::int64_t>(size_of(before.tensor().dtype));
  const auto new_size = static_cast<std::int64_t>(size_of(after.tensor().dtype));
  const bool same_shape = before.shape() == after.shape();
  const bool encoded = before.logical || after.logical;
  const std::int64_t by_dtype = !encoded     ? old_bytes / old_size * (new_size - old_size)
                                : same_shape ? new_bytes - old_bytes
                                             : 0;
  terms["dtype"] += by_dtype;
  // With the shape unchanged, what is left is bytes that were shared or repeated and now are spelled out.
  terms[same_shape ? "duplicates" : "reshaped"] += new_bytes - old_bytes - by_dtype;
}

}  // namespace

std::vector<Share> size_causes(const Survey& before, const Survey& after, const std::vector<Match>& matches) {
  Terms terms;
  add_totals(before, -1, terms);
  add_totals(after, +1, terms);

  DistinctBytes old_tensors(before);
  DistinctBytes new_tensors(after);
  // Pairs claim first: a tensor that only gained or lost a name was neither added nor removed.
  for (const bool pairs : {true, false}) {
    for (const Match& match : matches) {
      if ((match.before && match.after) != pairs) continue;
      const auto old_bytes = old_tensors.claim(match.before);
      const auto new_bytes = new_tensors.claim(match.after);
      if (old_bytes && new_bytes) {
        add_pair(before[*match.before], *old_bytes, after[*match.after], *new_bytes, terms);
      } else {
        terms["removed"] -= old_bytes.value_or(0);
        terms["added"] += new_bytes.value_or(0);
      }
    }
  }

  std::vector<Share> causes;
  for (const auto& [code, bytes] : terms) {
    if (bytes != 0) causes.push_back({code, bytes});
  }
  std::ranges::stable_sort(causes, std::greater(), [](const Share& cause) { return std::abs(cause.bytes); });
  return causes;
}

std::string_view describe_code(std::string_view code) {
  constexpr auto descriptions = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"dtype", "the same weights in another dtype"},
      {"duplicates", "extra copies of one tensor"},
      {"possible_duplicates", "tensors with equal checksums"},
      {"optimizer", "optimizer state"},
      {"ema", "moving averages of the weights"},
      {"added", "new tensors"},
      {"removed", "tensors that are gone"},
      {"reshaped", "tensors whose shape changed"},
      {"unreachable", "stored bytes that no tensor reaches"},
      {"compression", "compression and encoding"},
      {"overhead", "settings, headers and padding"},
      {"files", "files beside the weights"},
      {"formats", "the model in other formats"},
      {"checkpoints", "earlier saves of the run"},
      {"second_model", "a second model"},
      {"unidentified", "tensors of unknown use"},
      {"log", "logs and the like"},
      {"rank_file", "a part of a sharded model"},
      {"credentials", "credentials"},
      {"home_paths", "paths that name a user"},
      {"settings_mismatch", "settings that disagree with the tensors"},
  });
  for (const auto& [known, description] : descriptions) {
    if (known == code) return description;
  }
  return code;
}

}  // namespace ckpt
