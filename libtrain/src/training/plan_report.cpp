#include "training/plan_report.h"

#include <fmt/format.h>

#include <ranges>

#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

std::string describe_start(const Resumption* resumption) {
  if (!resumption) return "random weights";
  const RunState& state = resumption->state;
  return fmt::format("{}, {}; epoch {}, batch {}, update {}", resumption->run.path().string(),
                     resumption->takes_optimizer ? "with its optimizer state" : "weights only", state.epoch,
                     state.bookmark.batches, state.updates);
}

std::string describe_batches(const Plan& plan, const BatchLimits& limits, Goal goal) {
  std::vector<std::string> flags;
  if (limits.max_tokens) flags.push_back(fmt::format("--max-tokens {}", *limits.max_tokens));
  if (limits.max_sentences) flags.push_back(fmt::format("--batch-size {}", *limits.max_sentences));
  const auto [rows, padded] = plan.data.largest;
  const std::string width = goal == Goal::translation
                                ? fmt::format("{} source and {} target tokens", format_count(padded.source),
                                              format_count(padded.target))
                                : format_count(padded.longer(), "token");
  return fmt::format("the largest is {} x {}{} ({}){}", format_count(rows, "sample"), width,
                     goal == Goal::ranking ? " a choice" : "", join(flags, " "),
                     plan.parts > 1 ? fmt::format(", in {} parts to fit --memory-budget", plan.parts) : "");
}

std::string describe_update(const Plan& plan, Goal goal) {
  return fmt::format("{} {}tokens on average: {} a batch on a device x --update-freq {}{}",
                     format_count(plan.tokens_per_update()), goal == Goal::translation ? "target " : "",
                     format_count(plan.data.tokens_per_batch()), plan.batches_per_update,
                     plan.ranks > 1 ? " x " + format_count(plan.ranks, "rank") : "");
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

std::string describe(const Plan& plan, const TrainingOptions& options, const Runtime& runtime, Goal goal,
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
      {"batch", describe_batches(plan, options.batching.limits, goal)},
      {"update", describe_update(plan, goal)},
      {"epoch",
       fmt::format("{0}{1} in {2}; {0}{3} skipped as too long", about,
                   format_count(plan.data.samples, "sample"),
                   format_count(plan.updates_per_epoch(), "update"), format_count(plan.data.skipped))},
      {goal == Goal::translation ? "languages" : "data", describe_mix(plan.data.mix)},
      {"memory", fmt::format("about {}: {} of state, {} for the largest {}, {} for the program",
                             format_bytes(plan.memory_bytes()), format_bytes(plan.state_bytes),
                             format_bytes(plan.working_bytes), plan.parts > 1 ? "part" : "batch",
                             format_bytes(plan.program_bytes))},
      {"checkpoint", fmt::format("about {}, of which {} is the model", format_bytes(plan.checkpoint_bytes),
                                 format_bytes(plan.model_section_bytes))}};
  std::string text;
  for (const auto& [label, value] : rows)
    if (!value.empty()) text += fmt::format("{}  {:<12}{}", text.empty() ? "" : "\n", label, value);
  return text;
}

Event to_event(const Plan& plan) {
  Event event{"plan"};
  const auto add = [&](std::string name, std::int64_t value) {
    event.metrics.push_back({std::move(name), static_cast<double>(value)});
  };
  add("parameters", plan.parameters);
  add("ranks", plan.ranks);
  add("batch_samples", plan.data.largest.rows);
  add("batch_length", plan.data.largest.padded.longer());
  add("batch_parts", plan.parts);
  add("tokens_per_batch", plan.data.tokens_per_batch());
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
