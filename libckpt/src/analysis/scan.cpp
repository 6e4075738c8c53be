#include "analysis/scan.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <ranges>

#include "analysis/digests.h"
#include "kernels/numbers.h"
#include "model/views.h"
#include "support/bytes.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

/// Names that may hold equal values. The first is read once, and the others are compared with it.
using Group = std::span<const std::uint32_t>;

/// Groups laid end to end, since most have one name and there may be a million.
class Groups {
 public:
  std::size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }
  Group operator[](std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_[index - 1];
    return Group(names_).subspan(begin, ends_[index] - begin);
  }
  auto all() const {
    return std::views::iota(std::size_t{0}, size()) |
           std::views::transform([this](std::size_t index) { return (*this)[index]; });
  }

  void add(Group group) {
    names_.insert(names_.end(), group.begin(), group.end());
    ends_.push_back(static_cast<std::uint32_t>(names_.size()));
  }
  /// Adds a group for each key.
  void add_by_key(std::span<std::pair<std::uint64_t, std::size_t>> keyed_names) {
    std::ranges::sort(keyed_names);
    for (std::size_t index = 0; index < keyed_names.size(); ++index) {
      if (index == 0 || keyed_names[index].first != keyed_names[index - 1].first) ends_.emplace_back();
      names_.push_back(static_cast<std::uint32_t>(keyed_names[index].second));
      ends_.back() = static_cast<std::uint32_t>(names_.size());
    }
  }

 private:
  std::vector<std::uint32_t> names_;
  std::vector<std::uint32_t> ends_;
};

bool may_be_tied(const NamedTensor& named) {
  const TensorRecord& record = named.record();
  const Tensor& tensor = record.tensor;
  // Parameters are trained where they lie, so two on one storage would change together.
  const bool is_copied_on_loading = record.kind == TensorRecord::Kind::tensor && !record.requires_grad;
  return named.is_weight() && named.state_dict && is_copied_on_loading &&
         (named.form == Form::dense || named.form == Form::mask) && tensor.shape.size() >= 2 &&
         tensor.element_count() > 1 &&
         (tensor.is_contiguous() || stored_values(tensor).shape == tensor.shape);
}

/// The distinct weights, grouped by state dict, dtype and shape.
Groups group_by_form(const Inventory& inventory, const Ledger& ledger, bool find_duplicates) {
  std::map<std::tuple<const Dict*, DType, const Shape&>, std::size_t> leaders;
  std::vector<std::pair<std::uint64_t, std::size_t>> by_leader;
  by_leader.reserve(inventory.tensors.size());
  for (std::size_t index = 0; index < inventory.tensors.size(); ++index) {
    const NamedTensor& named = inventory.tensors[index];
    if (!named.is_model || named.form == Form::meta || ledger.names[index].first != index) continue;
    std::size_t leader = index;
    // Tying a view that overlaps another would part the two.
    if (find_duplicates && !ledger.names[index].overlapped && may_be_tied(named))
      leader = leaders.try_emplace({named.state_dict, named.tensor().dtype, named.tensor().shape}, index)
                   .first->second;
    by_leader.emplace_back(leader, index);
  }
  Groups groups;
  groups.add_by_key(by_leader);
  return groups;
}

/// Splits each group by a hash of its members. A member with no hash is left by itself.
template <typename Hash>
Groups split_by(const Groups& groups, Hash hash) {
  std::vector<std::pair<std::uint64_t, std::size_t>> hashed;
  for (const Group group : groups.all()) {
    if (group.size() == 1) continue;
    for (const std::size_t name : group) hashed.emplace_back(0, name);
  }
  parallel_for(hashed.size(), [&](std::size_t index) {
    auto& [key, name] = hashed[index];
    const std::optional<std::uint64_t> found = hash(name);
    key = found ? *found << 1 : name << 1 | 1;
  });

  Groups finer;
  std::size_t next = 0;
  for (const Group group : groups.all()) {
    if (group.size() == 1) {
      finer.add(group);
    } else {
      finer.add_by_key(std::span(hashed).subspan(std::exchange(next, next + group.size()), group.size()));
    }
  }
  return finer;
}

void merge(simd::Rounding& total, const simd::Rounding& part) {
  total.max_error = std::max(total.max_error, part.max_error);
  total.overflows += part.overflows;
  total.underflows += part.underflows;
}

simd::Rounding survey_doubles(std::span<const double> values, DType target) {
  const Scratch narrow;
  const Scratch wide;
  const auto bytes = narrow.bytes(values.size() * size_of(target));
  encode(values, target, bytes.data());
  const std::span<const double> rounded = decode<double>(target, bytes, wide);
  simd::Rounding result;
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (!std::isfinite(values[index])) continue;
    const bool overflows = std::isinf(rounded[index]);
    merge(result, {overflows ? 0 : std::abs(rounded[index] - values[index]), overflows,
                   rounded[index] == 0 && values[index] != 0});
  }
  return result;
}

simd::Rounding survey(DType from, std::span<std::byte> bytes, DType to) {
  const Scratch room;
  if (from == DType::float64) return survey_doubles(decode<double>(from, bytes, room), to);
  const std::span<const float> values = decode<float>(from, bytes, room);
  return (to == DType::float16 ? simd::survey_half : simd::survey_bfloat)(values.data(), values.size());
}

/// Such a value has every bit of its exponent set, and adding one to the exponent then carries into the sign.
bool has_non_finite(DType dtype, std::span<const std::byte> bytes) {
  const std::uint64_t exponents = dtype == DType::float16    ? 0x7c00'7c00'7c00'7c00
                                  : dtype == DType::bfloat16 ? 0x7f80'7f80'7f80'7f80
                                  : dtype == DType::float32  ? 0x7f80'0000'7f80'0000
                                                             : 0x7ff0'0000'0000'0000;
  const std::uint64_t ones = exponents & ~(exponents << 1);
  const std::uint64_t signs = (exponents << 1) & ~exponents;
  std::array<std::uint64_t, 4> carries{};
  std::array<std::uint64_t, 4> words{};
  const auto add = [&] {
    for (std::size_t lane = 0; lane < words.size(); ++lane) carries[lane] |= (words[lane] & exponents) + ones;
  };
  for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
    add();
  }
  std::memcpy(words.data(), bytes.data(), bytes.size());
  add();
  return ((carries[0] | carries[1] | carries[2] | carries[3]) & signs) != 0;
}

bool is_exact(const simd::Rounding& rounding) { return rounding.max_error == 0 && rounding.overflows == 0; }

class Scanner {
 public:
  Scanner(const Inventory& inventory, const ScanRequest& request, Progress& progress)
      : inventory_(inventory), request_(request), progress_(progress), states_(inventory.tensors.size()) {}

  std::vector<WeightFacts> run(Groups groups) && {
    groups = split_by(groups, [&](std::size_t name) -> std::optional<std::uint64_t> {
      if (is_constant(tensor(name), progress_)) return std::nullopt;
      return sample_hash(tensor(name));
    });
    facts_.resize(inventory_.tensors.size());
    while (!groups.empty()) {
      read(groups);
      // Members that differ from their leader, though their samples agreed, may still equal one another.
      groups = split_by(settle(groups), [&](std::size_t name) { return full_hash(tensor(name), progress_); });
    }
    return std::move(facts_);
  }

 private:
  struct Task {
    std::uint32_t group;
    std::uint32_t chunk;
  };

  /// What the threads have seen so far, which lets them stop early.
  struct State {
    std::atomic<bool> differs = false;
    std::atomic<bool> misses_half = false;
    std::atomic<bool> misses_bfloat = false;
    std::atomic<bool> has_non_finite = false;
  };

  const Tensor& tensor(std::size_t name) const { return inventory_.tensors[name].tensor(); }

  bool wants_exactness(DType dtype) const { return request_.exactness && dtype == DType::float32; }

  bool wants_rounding(DType dtype) const {
    const DType target = request_.rounding.value_or(dtype);
    return is_floating(dtype) && dtype != target && (size_of(target) == 2 || dtype == DType::float64);
  }

  bool wants_finiteness(DType dtype) const { return request_.finiteness && can_encode(dtype); }

  void read(const Groups& groups) {
    std::vector<Task> tasks;
    tasks.reserve(groups.size());
    std::uint64_t total = 0;
    for (std::uint32_t index = 0; index < groups.size(); ++index) {
      const Tensor& leader = tensor(groups[index].front());
      const DType dtype = leader.dtype;
      if (groups[index].size() == 1 && !wants_exactness(dtype) && !wants_rounding(dtype) &&
          !wants_finiteness(dtype))
        continue;
      const std::uint64_t bytes =
          leader.is_contiguous() ? leader.byte_count() : stored_values(leader).byte_count();
      for (std::uint32_t chunk = 0; chunk * chunk_bytes < bytes; ++chunk) tasks.push_back({index, chunk});
      total += bytes * groups[index].size();
    }
    // Hashing has shuffled the groups, and a file is best read from front to back.
    std::ranges::sort(tasks, {},
                      [&](Task task) { return std::pair(groups[task.group].front(), task.chunk); });
    progress_.begin("reading weights", total);
    parallel_for(tasks.size(),
                 [&](std::size_t index) { read(groups[tasks[index].group], tasks[index].chunk); });
  }

  void read(Group group, std::uint32_t chunk) {
    const Tensor& leader = tensor(group.front());
    const Tensor distinct = leader.is_contiguous() ? Tensor() : stored_values(leader);
    const Tensor& values = distinct.storage ? distinct : leader;
    const std::uint64_t step = chunk_bytes / size_of(values.dtype);
    const std::uint64_t length = std::min(step, values.element_count() - chunk * step);
    const Group followers = group.subspan(1);
    State& state = states_[group.front()];
    const Scratch leading;
    const Scratch following;
    simd::Rounding rounding;
    for_each_block(chunk * step, length, block_elements, [&](std::uint64_t first, std::size_t count) {
      const auto bytes = leading.bytes(count * size_of(values.dtype));
      const bool may_fit = wants_exactness(values.dtype) && !(state.misses_half && state.misses_bfloat);
      const bool may_match =
          std::ranges::any_of(followers, [&](std::size_t name) { return !states_[name].differs; });
      if (!may_fit && !may_match && !wants_rounding(values.dtype) && !wants_finiteness(values.dtype)) return;

      values.read(first, bytes);
      if (wants_finiteness(values.dtype) && has_non_finite(values.dtype, bytes)) state.has_non_finite = true;
      if (wants_rounding(values.dtype)) merge(rounding, survey(values.dtype, bytes, *request_.rounding));
      const bool knows_half = request_.rounding == DType::float16;
      if (may_fit && !state.misses_half &&
          !is_exact(knows_half ? rounding : survey(values.dtype, bytes, DType::float16)))
        state.misses_half = true;
      if (may_fit && !state.misses_bfloat && !is_exact(survey(values.dtype, bytes, DType::bfloat16)))
        state.misses_bfloat = true;
      for (const std::size_t name : followers) {
        if (states_[name].differs) continue;
        tensor(name).read(first, following.bytes(bytes.size()));
        if (!same_bytes(bytes, following.bytes(bytes.size()))) states_[name].differs = true;
      }
    });
    progress_.advance(length * size_of(values.dtype) * group.size());
    if (!wants_rounding(values.dtype)) return;
    const std::lock_guard lock(mutex_);
    merge(facts_[group.front()].rounding, rounding);
  }

  /// Records what was found, and returns the members that were not copies after all.
  Groups settle(const Groups& groups) {
    Groups unsettled;
    for (const Group group : groups.all()) {
      const std::size_t leader = group.front();
      facts_[leader].fits_half = wants_exactness(tensor(leader).dtype) && !states_[leader].misses_half;
      facts_[leader].fits_bfloat = wants_exactness(tensor(leader).dtype) && !states_[leader].misses_bfloat;
      facts_[leader].has_non_finite = states_[leader].has_non_finite;
      std::vector<std::uint32_t> different;
      for (const std::uint32_t name : group.subspan(1)) {
        if (states_[name].differs.exchange(false)) {
          different.push_back(name);
        } else {
          facts_[name] = facts_[leader];
          facts_[name].copy_of = leader;
        }
      }
      if (!different.empty()) unsettled.add(different);
    }
    return unsettled;
  }

  const Inventory& inventory_;
  const ScanRequest& request_;
  Progress& progress_;
  std::mutex mutex_;
  std::vector<WeightFacts> facts_;
  std::vector<State> states_;
};

std::vector<WeightFacts> share_among_names(std::vector<WeightFacts> facts, const Ledger& ledger) {
  for (std::size_t index = 0; index < facts.size(); ++index) facts[index] = facts[ledger.names[index].first];
  return facts;
}

}  // namespace

std::vector<WeightFacts> scan_weights(const Inventory& inventory, const Ledger& ledger,
                                      const ScanRequest& request, Progress& progress) {
  return share_among_names(
      Scanner(inventory, request, progress).run(group_by_form(inventory, ledger, request.duplicates)),
      ledger);
}

std::vector<WeightFacts> guess_copies(const Inventory& inventory, const Ledger& ledger) {
  std::vector<WeightFacts> facts(inventory.tensors.size());
  const auto checksum = [&](std::size_t name) { return declared_checksum(inventory.tensors[name].tensor()); };
  const Groups groups = split_by(group_by_form(inventory, ledger, true), checksum);
  for (const Group group : groups.all()) {
    for (const std::size_t name : group.subspan(1)) facts[name].copy_of = group.front();
  }
  return share_among_names(std::move(facts), ledger);
}

}  // namespace ckpt
