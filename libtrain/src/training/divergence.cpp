#include "training/divergence.h"

#include <ranges>

#include "checkpoints/weights.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

std::string describe_batch(const FailedUpdate& update) {
  std::vector<std::string> ids;
  for (const Batch& batch : update.batches)
    for (const Sample& sample : batch.samples) ids.push_back(std::to_string(sample.id));
  return fmt::format("update {}, on batch {} of epoch {} (samples {})", update.number, update.position,
                     update.epoch, list_some(ids, 8));
}

/// The backward pass starts at the model's end, and hands a NaN on to all that lies before it.
const Parameter* first_bad_gradient(const ParameterStore& store) {
  for (const Parameter& parameter : store.parameters() | std::views::reverse)
    if (!is_finite(parameter.view_of(store.gradients()))) return &parameter;
  return nullptr;
}

std::pair<const Parameter*, double> largest_weight(const ParameterStore& store) {
  std::pair<const Parameter*, double> largest{&store.parameters().front(), 0};
  for (const Parameter& parameter : store.parameters()) {
    const auto size = parameter.view_of(store.weights()).abs().max().item<double>();
    if (size > largest.second) largest = {&parameter, size};
  }
  return largest;
}

}  // namespace

Error explain_divergence(const Diverged& error, const FailedUpdate& update, const ParameterStore& store) {
  // Trained weights stay far below this.
  constexpr double far_out = 1e4;
  const auto [heaviest, size] = largest_weight(store);
  const Parameter* bad_weight = find_nonfinite(store, store.weights());
  const Parameter* bad_gradient = first_bad_gradient(store);
  std::vector<std::string> facts{error.cause()};
  if (!std::isfinite(update.loss)) facts.emplace_back("the loss is not finite");
  if (bad_weight) {
    facts.push_back("the first bad tensor is " + bad_weight->names.front());
  } else if (size > far_out) {
    facts.push_back(fmt::format("{} has a value of {:.3g}", heaviest->names.front(), size));
  } else if (bad_gradient) {
    facts.push_back("the first bad tensor is the gradient of " + bad_gradient->names.front());
  }

  const std::string cause = describe_batch(update) + ": " + join(facts, ", and ");
  if (!update.starting_weights.empty() && (size > far_out || !std::isfinite(update.loss))) {
    return {update.starting_weights, "these starting weights fail before any step, at " + cause,
            Hint{"check them with `ckpt verify`, and start from an earlier checkpoint"}};
  }
  return Error("training has diverged at " + cause,
               Hint{error.hint() + ". Checkpoints already saved are unharmed"});
}

}  // namespace ckpt::train
