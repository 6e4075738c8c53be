#include "training/gradient_accumulator.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "distributed/shares.h"
#include "host/messages.h"
#include "nn/runtime.h"

namespace ckpt::train {

/// Over this rank's batches. The tensors stay on the device until all passes are under way.
struct GradientAccumulator::Sums {
  explicit Sums(at::Device device)
      : loss(at::zeros({}, at::TensorOptions(device).dtype(at::kDouble))),
        nll(loss.clone()),
        correct(loss.clone()) {}

  at::Tensor loss;
  at::Tensor nll;
  at::Tensor correct;
  Tally counts;
  bool is_out_of_memory = false;
};

GradientAccumulator::GradientAccumulator(Model& model, const Criterion& criterion,
                                         const OptimizerState& optimizer, BatchCutter cutter, Group& group,
                                         std::int64_t bucket_bytes)
    : model_(model),
      criterion_(criterion),
      optimizer_(optimizer),
      cutter_(std::move(cutter)),
      group_(group),
      gradient_sum_(model.parameters(), group, bucket_bytes) {}

SummedGradients GradientAccumulator::operator()(std::span<const Batch> batches, std::int64_t seed,
                                                const StatusReader& read_status) {
  while (true) {
    seed_generators(seed);
    Sums sums(model_.device());
    add_batches(batches, sums);
    gradient_sum_.finish();
    if (const auto summed = sum_over_ranks(sums, read_status)) return *summed;
    // A backward pass that failed has left a part of its gradient, and that may have reached the other ranks.
    model_.parameters().clear_gradients();
    if (!sums.is_out_of_memory)
      warn("another rank ran out of memory, and now cuts its batches into smaller parts");
  }
}

void GradientAccumulator::add_batches(std::span<const Batch> batches, Sums& sums) {
  std::vector<Batch> parts;
  for (const Batch& batch : batches) std::ranges::move(cutter_.cut(batch), std::back_inserter(parts));
  for (const Batch& part : parts) {
    if (fits_in_memory([&] { add_part(part, &part == &parts.back(), sums); })) continue;
    cutter_.avoid(part);
    sums.is_out_of_memory = true;
    return;
  }
}

void GradientAccumulator::add_part(const Batch& part, bool is_last, Sums& sums) {
  const BatchLoss result = criterion_(model_, part, Mode::training);
  for (std::size_t pass = 0; pass <= result.deferred.size(); ++pass) {
    const at::Tensor loss = pass == 0 ? result.loss : result.deferred[pass - 1]();
    if (is_last && pass == result.deferred.size()) gradient_sum_.overlap_with(loss);
    accumulate_gradients(loss, optimizer_);
  }
  sums.loss += result.loss.detach();
  sums.nll += result.nll.detach();
  if (result.correct.defined()) sums.correct += result.correct;
  sums.counts += result.counts;
}

std::optional<SummedGradients> GradientAccumulator::sum_over_ranks(Sums& sums,
                                                                   const StatusReader& read_status) {
  // Each rank measures a share, so that all clip by the very same factor whatever their hardware.
  ParameterStore& store = model_.parameters();
  const at::Tensor share = share_of(store.extent(), group_.rank(), group_.size()).of(store.gradients());
  const at::Tensor own = at::stack({sums.loss, sums.nll, sums.correct, squared_norm(share)});

  Tally& tally = sums.counts;
  if (criterion_.reports_accuracy()) tally.correct = 0;  // so that all ranks have the same numbers
  double failures = sums.is_out_of_memory ? 1 : 0;
  std::vector<double> touches;
  for (const Parameter& parameter : store.parameters()) touches.push_back(parameter.touched ? 1 : 0);
  // A rank adds zeros to the others' places.
  std::vector<RankStatus> statuses(group_.size(), {0, 0});
  if (group_.size() > 1) statuses[group_.rank()] = read_status();

  std::vector<double*> numbers = tally.batch_sums();
  numbers.push_back(&failures);
  for (double& touch : touches) numbers.push_back(&touch);
  for (RankStatus& status : statuses) numbers.insert(numbers.end(), {&status.seconds, &status.signal});
  const at::Tensor measured = group_.sum_with(own, numbers);
  if (failures > 0) return std::nullopt;

  const auto values = measured.accessor<double, 1>();
  tally.loss = values[0];
  tally.nll = values[1];
  if (criterion_.reports_accuracy()) tally.correct = values[2];
  for (std::size_t index = 0; index < touches.size(); ++index)
    store.parameters()[index].touched = touches[index] > 0;
  SummedGradients summed{tally, std::sqrt(values[3]), gradient_sum_.divisor()};
  if (group_.size() > 1)
    summed.status = {std::ranges::max(statuses, {}, &RankStatus::seconds).seconds,
                     std::ranges::max(statuses, {}, &RankStatus::signal).signal};
  return summed;
}

}  // namespace ckpt::train
