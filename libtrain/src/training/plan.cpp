#include "training/plan.h"

#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <array>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "nn/backend.h"
#include "report/host_memory.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

constexpr std::int64_t fp32_bytes = 4;
/// The code of the kernels, which is paged in by the first update.
constexpr std::int64_t kernel_bytes = 20 << 20;

/// An allowance for CUDA's context and the workspaces of its libraries.
constexpr std::int64_t cuda_context_bytes = 768 << 20;

std::int64_t estimate_working_bytes(const Model& model, const Criterion& criterion, const BatchShape& shape,
                                    const Runtime& runtime) {
  const PlannedBackend planned(runtime.device);
  return criterion.working_bytes(model, shape, static_cast<std::int64_t>(c10::elementSize(runtime.dtype)));
}

std::int64_t estimate_program_bytes(const Survey& data, const Runtime& runtime, std::int64_t parameters) {
  if (!runtime.device.is_cpu())
    return cuda_context_bytes +
           update_bytes(parameters, runtime.device, runtime.dtype, runtime.keeps_master_weights);
  return resident_bytes() + kernel_bytes + data.plan_bytes;
}

/// Names the ways to save memory that this run has, and does not use yet.
std::string smaller_sample_advice(const Options& options, const Runtime& runtime) {
  std::vector<std::string> flags;
  for (const Declaration& option : options.declarations())
    if (is_one_of(option.names.front(), {"checkpoint-activations", "recompute-choices"}) &&
        option.support == Support::full && option.value.boolean() != true)
      flags.push_back(flag_of(option.names.front()));
  if (runtime.dtype == at::kFloat || runtime.keeps_master_weights)
    flags.emplace_back("--memory-efficient-bf16");
  return "cut samples with --max-sample-tokens" + (flags.empty() ? "" : ", or add " + join(flags, " or "));
}

void fit_to_budget(Plan& plan, const TrainingOptions& options, const LearnerParts& parts,
                   const Runtime& runtime) {
  const std::int64_t budget = *options.memory_budget;
  // The program's size varies a little between launches, and the cuts must not, as they decide dropout masks.
  constexpr std::int64_t grain = 32 << 20;
  plan.program_bytes = (plan.program_bytes + grain - 1) / grain * grain;
  const std::int64_t limit = budget - plan.state_bytes - plan.program_bytes;
  const auto bytes_for = [&](const BatchShape& shape) {
    return estimate_working_bytes(*parts.model, *parts.criterion, shape, runtime);
  };

  const SampleSize longest = plan.data.longest;
  if (const std::int64_t least = bytes_for({1, longest}); least > limit)
    throw Error(fmt::format(
        "--memory-budget {} is too small: training needs {}, with {} of state, {} for the program and {} for "
        "one sample of {}. Raise it, {}",
        format_bytes(budget), format_bytes(budget - limit + least), format_bytes(plan.state_bytes),
        format_bytes(plan.program_bytes), format_bytes(least), format_count(longest.longer(), "token"),
        smaller_sample_advice(options.options, runtime)));

  BatchShape part = plan.data.largest;
  while (part.rows > 1 && bytes_for(part) > limit) --part.rows;
  plan.parts = part.rows > 0 ? (plan.data.largest.rows + part.rows - 1) / part.rows : 1;
  plan.working_bytes = std::min(plan.working_bytes, limit);
  plan.working_limit = limit;
}

}  // namespace

Plan make_plan(const LearnerParts& parts, const TrainingOptions& options, const Runtime& runtime,
               const Survey& data, std::int64_t epoch, std::int64_t ranks) {
  const std::int64_t parameters = parts.model->parameters().size();
  // In bytes for each parameter.
  const auto weight = static_cast<std::int64_t>(c10::elementSize(runtime.dtype));
  const std::int64_t optimizer =
      fp32_bytes * (std::ssize(parts.optimizer->moment_names()) + runtime.keeps_master_weights);
  const std::int64_t ema = !options.ema.enabled ? 0 : options.ema.in_fp32 ? fp32_bytes : weight;
  const std::int64_t stored_ema = ema > weight ? ema + weight : ema;
  // On the CPU no layer keeps anything for padding, which is most of a batch that is not sorted by length.
  const BatchShape costliest = runtime.device.is_cpu() ? data.fullest : data.largest;

  const std::int64_t stored_optimizer = options.saving.omits_optimizer ? 0 : optimizer;
  std::int64_t optimizer_bytes = parameters * optimizer;
  if (options.ranks.shards_optimizer && ranks > 1) {
    // The shares are gathered in host memory for saving.
    const bool gathers = runtime.device.is_cpu() && !options.saving.disabled;
    optimizer_bytes = optimizer_bytes / ranks + (gathers ? parameters * stored_optimizer : 0);
  }

  Plan plan{.parameters = parameters,
            .data = data,
            .ranks = ranks,
            .batches_per_update = options.optimization.batches_per_update(epoch),
            .state_bytes = parameters * (2 * weight + ema) + optimizer_bytes,
            .working_bytes = estimate_working_bytes(*parts.model, *parts.criterion, costliest, runtime),
            .program_bytes = estimate_program_bytes(data, runtime, parameters),
            .model_section_bytes = parameters * weight,
            .checkpoint_bytes = parameters * (weight + stored_ema) +
                                parts.model->parameters().trained_size() * stored_optimizer};
  if (options.memory_budget) fit_to_budget(plan, options, parts, runtime);
  return plan;
}

BatchCutter make_cutter(const Plan& plan, const LearnerParts& parts, const Options& options,
                        const Runtime& runtime) {
  const std::string advice = smaller_sample_advice(options, runtime);
  if (!plan.working_limit) return BatchCutter(advice);
  return BatchCutter(advice, [&model = *parts.model, &criterion = *parts.criterion, runtime,
                              limit = *plan.working_limit](const BatchShape& shape) {
    return estimate_working_bytes(model, criterion, shape, runtime) <= limit;
  });
}

void check_same_on_all_ranks(const Plan& plan, const RunState& state, Group& group) {
  const std::array own{plan.parameters, plan.data.batches,      plan.batches_per_update,
                       state.epoch,     state.bookmark.batches, state.updates};
  auto first = own;
  group.broadcast(at::from_blob(first.data(), {std::ssize(first)}, at::kLong), 0);
  if (own != first)
    throw Error(
        "its model, data or checkpoint differs from that of rank 0; all ranks need the same flags, and "
        "must see the same data and --save-dir");
}

void warn_if_beyond_memory(const Plan& plan, const Runtime& runtime) {
  if (const std::int64_t usable = usable_bytes(runtime.device); plan.memory_bytes() > usable)
    warn("this {} has {} of memory. Give a --memory-budget below that, or try --memory-efficient-bf16",
         runtime.device.is_cpu() ? "machine" : "GPU", format_bytes(usable));
}

}  // namespace ckpt::train
