#include "checkpoints/optimizer_state.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <utility>

#include "checkpoints/tensors.h"
#include "checkpoints/weights.h"
#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

constexpr std::string_view start_afresh = "add --reset-optimizer to keep only the weights";

/// The numbers of the parameters that PyTorch's optimizer would hold.
std::vector<std::size_t> trained_in(const ParameterStore& store) {
  std::vector<std::size_t> numbers;
  for (std::size_t index = 0; index < store.parameters().size(); ++index)
    if (!store.parameters()[index].frozen) numbers.push_back(index);
  return numbers;
}

/// As fairseq flattens it: without frozen parameters, and without the gaps that align the others.
at::Tensor end_to_end(const ParameterStore& store, const at::Tensor& flat) {
  if (store.trained_size() == store.extent()) return flat;
  const at::Tensor on_host = flat.cpu();
  std::vector<at::Tensor> parts;
  for (const std::size_t index : trained_in(store))
    parts.push_back(store.parameters()[index].view_of(on_host).flatten());
  return at::cat(parts);
}

/// One entry of PyTorch's `state`: the moments of a parameter, or of all of them if it is null.
Dict export_entry(const OptimizerState& state, const ParameterStore& store, const Parameter* parameter,
                  std::int64_t step) {
  Dict entry;
  if (state.rule->name() == "adam") entry.set("step", step);
  const std::vector<std::string> names = state.rule->moment_names();
  for (std::size_t index = 0; index < names.size(); ++index)
    entry.set(names[index], stored_form(parameter ? parameter->view_of(state.moments[index])
                                                  : end_to_end(store, state.moments[index])));
  return entry;
}

Dict export_additions(const OptimizerState& state, const ParameterStore& store) {
  Dict additions{{"steps", make_list({state.steps.begin(), state.steps.end()})}};
  std::vector<std::string> frozen;
  for (const Parameter& parameter : store.parameters())
    if (parameter.frozen_by_user) frozen.push_back(parameter.names.front());
  if (!frozen.empty()) additions.set("frozen", make_text_list(frozen));
  if (state.scaler) additions.set("loss_scaler", state.scaler->counters());
  if (state.master_weights.defined()) {
    Dict masters;
    for (const Parameter& parameter : store.parameters())
      if (!parameter.frozen)
        masters.entries.emplace_back(parameter.names.front(),
                                     stored_form(parameter.view_of(state.master_weights)));
    additions.set("master_weights", std::move(masters));
  }
  return additions;
}

/// The entries of `state` in the order of the parameters, with None for those that never had a gradient.
/// Old releases of PyTorch key them by object id, so the way to them is through `params`.
std::vector<Value> entries_in_order(const Value& stored) {
  const Value keys = stored.at("param_groups/0/params");
  if (!keys.sequence() || !stored.at("param_groups/1").is_none())
    throw Error(fmt::format("its optimizer state is not of one group of parameters; {}", start_afresh));
  std::vector<Value> entries;
  for (const Value& key : keys.sequence()->items) entries.push_back(stored["state"][repr(key)]);
  return entries;
}

/// Reads a parameter's moments, from element `first` of the `size` that `entry` holds. Returns its step
/// count.
std::int64_t import_entry(const Value& entry, OptimizerState& state, const Parameter& parameter,
                          std::int64_t first, std::int64_t size) {
  if (entry.is_none()) return 0;
  const FlatRange own = FlatRange{parameter.offset, parameter.offset + parameter.size}.within(state.own);
  const std::vector<std::string> names = state.rule->moment_names();
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Tensor* moment = entry[names[index]].tensor();
    if (!moment || std::cmp_not_equal(moment->element_count(), size))
      throw Error(fmt::format("its optimizer's {} does not fit the model's parameters; {}", names[index],
                              start_afresh));
    if (own.size() == 0) continue;
    const at::Tensor values = own.from(state.own.begin).of(state.moments[index]);
    read_into(values, *moment, first + own.begin - parameter.offset);
    if (first == 0) moment->storage->verify();
    if (!is_finite(values))
      throw Error(fmt::format("its optimizer's {} of {} holds NaN or an infinity", names[index],
                              parameter.names.front()),
                  Hint{fmt::format("use an earlier checkpoint, or {}", start_afresh)});
  }
  return static_cast<std::int64_t>(number_in(entry["step"]).value_or(1));
}

void import_entries(const Value& stored, const ParameterStore& store, OptimizerState& state) {
  const std::vector<Value> entries = entries_in_order(stored);
  const std::vector<std::size_t> trained = trained_in(store);
  const bool is_flattened = entries.size() != trained.size();
  if (is_flattened && entries.size() != 1)
    throw Error(fmt::format("its optimizer state is for {}, but the model has {}; {}",
                            format_count(entries.size(), "tensor"), trained.size(), start_afresh));
  std::int64_t total = 0;
  for (const std::size_t index : trained) total += store.parameters()[index].size;
  std::int64_t first = 0;
  for (std::size_t key = 0; key < trained.size(); ++key) {
    const Parameter& parameter = store.parameters()[trained[key]];
    state.steps[trained[key]] = is_flattened
                                    ? import_entry(entries.front(), state, parameter, first, total)
                                    : import_entry(entries[key], state, parameter, 0, parameter.size);
    first += parameter.size;
  }
  // fairseq's layout has one count for a flattened state, and none for the other optimizers.
  const Value own_steps = stored.at("ckpt/steps");
  for (std::size_t index = 0; index < state.steps.size(); ++index)
    state.steps[index] = own_steps[std::to_string(index)].integer().value_or(state.steps[index]);
}

}  // namespace

Value export_optimizer_state(const OptimizerState& state, const ParameterStore& store, double rate,
                             bool flattened) {
  Dict entries;
  std::vector<Value> keys;
  const std::vector<std::size_t> trained = trained_in(store);
  for (std::size_t index = 0; index < (flattened ? 1 : trained.size()); ++index) {
    keys.emplace_back(index);
    const std::int64_t step = flattened ? std::ranges::max(state.steps) : state.steps[trained[index]];
    if (step > 0 && !state.moments.empty())
      entries.entries.emplace_back(
          index, export_entry(state, store, flattened ? nullptr : &store.parameters()[trained[index]], step));
  }
  Dict group = state.rule->group();
  group.set("lr", rate);
  group.set("params", make_list(std::move(keys)));

  Dict result{{"state", std::move(entries)}, {"param_groups", make_list({std::move(group)})}};
  if (state.scaler) result.set("loss_scale", state.scaler->scale());
  result.set("ckpt", export_additions(state, store));
  return result;
}

void check_optimizer(const SavedRun& run, const Optimizer& rule) {
  const std::string writer = optimizer_of(run.root().at("last_optimizer_state/param_groups/0"));
  if (writer == rule.name()) return;
  if (writer.empty())
    throw Error(run.path(),
                fmt::format("it holds the state of an optimizer that is not supported, not of {}; {}",
                            rule.name(), start_afresh));
  throw Error(run.path(),
              fmt::format("it holds the state of {0}, but this run uses {1}; give --optimizer {0}, or {2}",
                          writer, rule.name(), start_afresh));
}

void import_optimizer_state(const SavedRun& run, const ParameterStore& store, OptimizerState& state) {
  const Value stored = run.root()["last_optimizer_state"];
  blaming(run.path(), [&] { import_entries(stored, store, state); });
  state.rule->restore(stored.at("param_groups/0"));
  if (const auto scale = number_in(stored["loss_scale"]); state.scaler && scale > 0)
    state.scaler->restore(*scale, stored.at("ckpt/loss_scaler"));
}

void refine_from_master_weights(const SavedRun& run, const ParameterStore& store, const at::Tensor& weights) {
  const auto masters =
      StoredWeights::from(run.root().at("last_optimizer_state/ckpt/master_weights"), run.path());
  std::size_t stale = 0;
  for (const Parameter& parameter : store.parameters()) {
    const Tensor* master = find_weight(masters, parameter);
    if (!master || master->shape != parameter.shape) continue;
    const at::Tensor values = parameter.view_of(weights);
    const at::Tensor rounded = at::empty_like(values);
    read_into(rounded, cast(*master, find_weight(run.weights, parameter)->dtype));
    master->storage->verify();
    if (rounded.equal(values)) {
      read_into(values, *master);
    } else {
      ++stale;
    }
  }
  if (stale > 0)
    warn("{}: {} changed after it was saved; using the changed values, not their fp32 master weights",
         run.path().string(), format_count(stale, "weight tensor"));
}

}  // namespace ckpt::train
