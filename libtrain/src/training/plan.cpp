#include "training/plan.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ranges>

#include "ckpt/text.h"
#include "report/messages.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

constexpr std::int64_t fp32_bytes = 4;
/// The code of the kernels, which is paged in by the first update.
constexpr std::int64_t kernel_bytes = 20 << 20;

/// What the libraries and the dictionaries have taken so far.
std::int64_t resident_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

std::string describe_start(const Resumption* resumption) {
  if (!resumption) return "random weights";
  const RunState& state = resumption->state;
  return fmt::format("{}, {}; epoch {}, batch {}, update {}", resumption->run.path().string(),
                     resumption->takes_optimizer ? "with its optimizer state" : "weights only", state.epoch,
                     state.position, state.updates);
}

std::string describe_limits(const BatchLimits& limits, std::int64_t batches_per_update) {
  std::vector<std::string> flags;
  if (limits.max_tokens) flags.push_back(fmt::format("--max-tokens {}", *limits.max_tokens));
  if (limits.max_sentences) flags.push_back(fmt::format("--batch-size {}", *limits.max_sentences));
  return fmt::format("{} --update-freq {}", join(flags, " "), batches_per_update);
}

std::string describe_mix(std::vector<Survey::Share> mix) {
  constexpr std::size_t most_shown = 30;
  double total = 0;
  for (const Survey::Share& share : mix) total += static_cast<double>(share.drawn);
  std::ranges::stable_sort(mix, std::greater(), &Survey::Share::drawn);
  std::vector<std::string> lines;
  for (const auto& [name, available, drawn] : mix | std::views::take(most_shown))
    lines.push_back(fmt::format("{} {:5.1f}%: {} drawn from {}", name,
                                100 * static_cast<double>(drawn) / std::max(total, 1.0), format_count(drawn),
                                format_count(available)));
  if (mix.size() > most_shown)
    lines.push_back(fmt::format("and {}", format_count(mix.size() - most_shown, "smaller pair")));
  return join(lines, "\n              ");
}

}  // namespace

Plan make_plan(const LearnerParts& parts, const TrainingOptions& options, const Runtime& runtime, Survey data,
               std::int64_t epoch) {
  const std::int64_t parameters = parts.model->parameters().size();
  // In bytes for each parameter.
  const auto weight = static_cast<std::int64_t>(c10::elementSize(runtime.dtype));
  const std::int64_t optimizer =
      fp32_bytes * (std::ssize(parts.optimizer->moment_names()) + runtime.keeps_master_weights);
  const std::int64_t ema = !options.ema.enabled ? 0 : options.ema.in_fp32 ? fp32_bytes : weight;
  const std::int64_t stored_ema = ema > weight ? ema + weight : ema;

  // Batches of changing shapes leave holes in the heap, which were measured at about half of what is in use.
  const std::int64_t working_bytes =
      parts.criterion->working_bytes(*parts.model, data.largest, weight) * 3 / 2;
  const auto index_bytes = static_cast<std::int64_t>(2 * sizeof(SampleRef)) * data.samples;
  return {.parameters = parameters,
          .data = std::move(data),
          .batches_per_update = options.optimization.batches_per_update(epoch),
          .state_bytes = parameters * (2 * weight + optimizer + ema),
          .working_bytes = working_bytes,
          .program_bytes = resident_bytes() + kernel_bytes + index_bytes,
          .model_section_bytes = parameters * weight,
          .checkpoint_bytes =
              parameters * (weight + stored_ema + (options.saving.omits_optimizer ? 0 : optimizer))};
}

std::string describe(const Plan& plan, const TrainingOptions& options, const Runtime& runtime,
                     const Resumption* resumption) {
  const Value settings = options.options.settings();
  const auto setting = [&](std::string_view key) { return std::string(*settings[key].text()); };
  const std::string about = plan.data.is_estimate ? "about " : "";
  const std::vector<std::pair<std::string_view, std::string>> rows{
      {"model", fmt::format("{}, {}", setting("arch"), format_count(plan.parameters, "parameter"))},
      {"start", describe_start(resumption)},
      {"precision", describe(runtime)},
      {"optimizer", fmt::format("{}{}, {} schedule", setting("optimizer"),
                                options.options.given("optimizer")
                                    ? ""
                                    : " (the default of old fairseq, as no --optimizer was given)",
                                setting("lr_scheduler"))},
      {"update", fmt::format("{} target tokens on average ({})", format_count(plan.tokens_per_update()),
                             describe_limits(options.batching.limits, plan.batches_per_update))},
      {"epoch",
       fmt::format("{0}{1} in {2}; {0}{3} skipped as too long", about,
                   format_count(plan.data.samples, "sample"),
                   format_count(plan.updates_per_epoch(), "update"), format_count(plan.data.skipped))},
      {"languages", describe_mix(plan.data.mix)},
      {"memory", fmt::format("about {}: {} of state, {} for the largest batch, {} for the program",
                             format_bytes(plan.memory_bytes()), format_bytes(plan.state_bytes),
                             format_bytes(plan.working_bytes), format_bytes(plan.program_bytes))},
      {"checkpoint", fmt::format("about {}, of which {} is the model", format_bytes(plan.checkpoint_bytes),
                                 format_bytes(plan.model_section_bytes))}};
  std::string text;
  for (const auto& [label, value] : rows)
    text += fmt::format("{}  {:<12}{}", text.empty() ? "" : "\n", label, value);
  return text;
}

void warn_if_beyond_memory(const Plan& plan, const Runtime& runtime) {
  const std::int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (runtime.device.is_cpu() && plan.memory_bytes() > installed)
    warn(
        "this machine has {} of memory. Lower --max-tokens and raise --update-freq, or try "
        "--memory-efficient-bf16",
        format_bytes(installed));
}

Event to_event(const Plan& plan) {
  Event event{"plan"};
  const auto add = [&](std::string name, std::int64_t value) {
    event.metrics.push_back({std::move(name), static_cast<double>(value)});
  };
  add("parameters", plan.parameters);
  add("tokens_per_update", plan.tokens_per_update());
  add("updates_per_epoch", plan.updates_per_epoch());
  add("samples", plan.data.samples);
  add("skipped_samples", plan.data.skipped);
  add("memory_bytes", plan.memory_bytes());
  add("checkpoint_bytes", plan.checkpoint_bytes);
  for (const Survey::Share& share : plan.data.mix) add("samples_" + share.name, share.drawn);
  return event;
}

}  // namespace ckpt::train
