#include "analysis/triage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/ledger.h"
#include "analysis/state_owners.h"
#include "analysis/statistics.h"
#include "ckpt/text.h"
#include "kernels/numbers.h"
#include "layout/parameters.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt {
namespace {

struct SaneRange {
  double least = -HUGE_VAL;
  double most = HUGE_VAL;

  bool excludes(double value) const { return std::isfinite(value) && (value < least || value > most); }
};

SaneRange sane_range(const NamedTensor& named, const Statistics& values) {
  // The largest weights of released models are some thousands. A gradient has the scale of its loss.
  constexpr double weight = 1e6;
  constexpr double gradient = 1e12;
  const std::string_view key = last_part(named.name, ".");
  if (named.role == Role::optimizer) {
    if (is_one_of(key, {"exp_avg", "momentum_buffer", "exp_inf"})) return {-gradient, gradient};
    if (contains(key, "exp_avg_sq") || is_one_of(key, {"square_avg", "row_var", "col_var"}))
      return {0, gradient * gradient};
    return is_master_copy(named.path) ? SaneRange{-weight, weight} : SaneRange{};
  }
  // A mask may hold the least finite value in the place of minus infinity.
  if (!shows_divergence(named) || may_hold_infinity(named) || (!is_layer_parameter(named) && values.max == 0))
    return {};
  if (key == "running_var") return {0, gradient * gradient};
  return key == "running_mean" ? SaneRange{-gradient, gradient} : SaneRange{-weight, weight};
}

/// One kind of bad value, to be found in one tensor.
struct BadValueSearch {
  std::vector<BadValues> Triage::* list;
  std::function<bool(double)> is_bad;
  std::size_t name;
  Tensor values{};
  BadValues found{};

  void run(Progress& progress) {
    constexpr std::size_t listed_rows = 8;
    const Tensor numbers = as_real(values);
    const std::uint64_t parts = is_complex(values.dtype) ? 2 : 1;
    const std::uint64_t width =
        values.shape.size() < 2 ? 0 : numbers.element_count() / std::max<std::int64_t>(values.shape[0], 1);
    std::uint64_t next_row = 0;
    const NumberReader reader;
    for_each_block(0, numbers.element_count(), block_elements, [&](std::uint64_t first, std::size_t count) {
      for (const double value : reader.read<double>(numbers, first, count)) {
        const std::uint64_t at = first++;
        if (!is_bad(value)) continue;
        if (found.count++ == 0) note_first(at / parts, value);
        if (width == 0 || at < next_row) continue;
        if (found.row_count++ < listed_rows) found.rows.push_back(static_cast<std::int64_t>(at / width));
        next_row = (at / width + 1) * width;
      }
      progress.advance(0);
    });
    // Of a view that repeats its values, only one step was read.
    if (values.shape != found.shape && found.count > 0)
      found.count *= std::max<std::uint64_t>(element_count(found.shape) / values.element_count(), 1);
  }

  void note_first(std::uint64_t at, double value) {
    found.first_value = value;
    found.first_index.resize(values.shape.size());
    for (std::size_t axis = values.shape.size(); axis-- > 0; at /= values.shape[axis])
      found.first_index[axis] = static_cast<std::int64_t>(at % values.shape[axis]);
  }
};

std::vector<BadValueSearch> plan_searches(const Inventory& inventory,
                                          const std::function<bool(const NamedTensor&)>& is_readable,
                                          Progress& progress) {
  const Ledger ledger = draw_up_ledger(inventory, 0);
  std::vector<std::size_t> names;
  std::vector<Tensor> values;
  for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    const Tensor& tensor = named.tensor();
    if (ledger.names[name].first != name || named.form == Form::placeholder || !is_readable(named)) continue;
    // bitsandbytes may keep its codes in floats, where any bits can occur.
    const bool is_packed = named.form == Form::codes && named.shape() != tensor.shape;
    if (is_packed || (!is_floating(tensor.dtype) && !is_complex(tensor.dtype))) continue;
    names.push_back(name);
    values.push_back(as_real(stored_values(tensor)));
  }
  std::vector<const Tensor*> pointers;
  pointers.reserve(values.size());
  for (const Tensor& tensor : values) pointers.push_back(&tensor);
  const auto all = statistics_of(pointers, progress);

  std::vector<BadValueSearch> searches;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (!all[index]) continue;
    const NamedTensor& named = inventory.tensors[names[index]];
    const Statistics& summary = *all[index];
    if (summary.nans > 0)
      searches.push_back({&Triage::nans, [](double value) { return std::isnan(value); }, names[index]});
    if (summary.infinities > 0 && !may_hold_infinity(named, summary))
      searches.push_back({&Triage::infinities, [](double value) { return std::isinf(value); }, names[index]});
    if (const SaneRange range = sane_range(named, summary);
        range.excludes(summary.min) || range.excludes(summary.max))
      searches.push_back(
          {&Triage::outliers, [range](double value) { return range.excludes(value); }, names[index]});
  }
  return searches;
}

}  // namespace

Triage triage(const Checkpoint& checkpoint, const Inventory& inventory,
              const std::function<bool(const NamedTensor&)>& is_readable, Progress& progress) {
  const std::vector<BadValueSearch> planned = plan_searches(inventory, is_readable, progress);
  if (planned.empty()) return {};
  const std::vector<ParameterState> states = find_state_owners(checkpoint, inventory);
  std::vector<BadValueSearch> searches;
  for (const BadValueSearch& search : planned) {
    const NamedTensor& named = inventory.tensors[search.name];
    const auto add = [&](const Tensor& values) -> BadValues& {
      BadValueSearch& added = searches.emplace_back(search);
      added.values = is_vastly_expanded(values) ? stored_values(values) : values;
      return added.found = {.path = named.path, .shape = values.shape};
    };
    if (named.role != Role::optimizer) {
      BadValues& found = add(named.tensor());
      if (named.is_weight()) found.parameters = {named.name};
    }
    for (const ParameterState& state :
         std::ranges::equal_range(states, search.name, {}, &ParameterState::state)) {
      BadValues& found = add(state.values(inventory));
      found.state = is_master_copy(named.path) ? "master weights" : last_part(named.path, "/");
      for (const std::size_t owner : state.owners) found.parameters.push_back(inventory.tensors[owner].name);
    }
  }
  progress.begin("locating bad values", 0);
  parallel_for(searches.size(), [&](std::size_t index) { searches[index].run(progress); });
  Triage result;
  for (BadValueSearch& search : searches) {
    if (search.found.count > 0) (result.*search.list).push_back(std::move(search.found));
  }
  return result;
}

std::string describe(const BadValues& values) {
  std::string subject = values.path;
  if (!values.state.empty() && !values.parameters.empty()) {
    subject = fmt::format("{} of {}{} ({})", values.state, values.parameters.size() > 1 ? "one of " : "",
                          list_some(values.parameters), values.path);
  }
  const std::uint64_t elements = element_count(values.shape);
  if (values.count >= elements && elements > 1)
    return fmt::format("{}: all {}", subject, format_count(elements, "value"));
  std::string rows;
  if (values.row_count > values.rows.size()) {
    rows = fmt::format(", in {} of {}", format_count(values.row_count), format_count(values.shape[0], "row"));
  } else if (values.row_count > 0) {
    rows = fmt::format(", in row{} {}", values.row_count > 1 ? "s" : "", fmt::join(values.rows, ", "));
  }
  return fmt::format("{}: {} of {}{}; the first is {:.4g} at {}", subject, format_count(values.count),
                     format_count(elements, "value"), rows, values.first_value,
                     format_shape(values.first_index));
}

}  // namespace ckpt
