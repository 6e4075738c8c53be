#include "settings/batch.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Count = std::optional<std::int64_t>;

/// A schedule such as `update_freq = [4, 8]` ends at its last value.
Count count_in(const Value& value) {
  const Sequence* list = value.sequence();
  const Count count = list && !list->items.empty() ? list->items.back().integer() : value.integer();
  return count > 0 ? count : std::nullopt;
}

Count times(Count a, Count b) {
  std::int64_t product = 0;
  return a && b && !__builtin_mul_overflow(*a, *b, &product) ? Count(product) : std::nullopt;
}

Count least(Count a, Count b) { return a && b ? std::min(a, b) : a ? a : b; }

std::string amount(Count tokens, Count samples) {
  std::vector<std::string> parts;
  if (tokens) parts.push_back("up to " + format_count(*tokens, "token"));
  if (samples) parts.push_back(format_count(*samples, "sample"));
  return join(parts, " in ");
}

}  // namespace

std::optional<Batch> work_out_batch(const NamedSettings& settings) {
  const Setting length = settings.find({"tokens_per_sample", "max_positions", "max_source_positions",
                                        "block_size", "max_seq_length", "max_seq_len", "seq_length"});
  const Setting samples = settings.find(
      {"train_micro_batch_size_per_gpu", "per_device_train_batch_size", "micro_batch_size", "batch_size"});
  const Count max_tokens = count_in(settings["max_tokens"]);
  Batch batch{
      .tokens_per_sample = count_in(length.value),
      .samples_per_device = count_in(samples.value),
      .devices =
          count_in(settings.find({"distributed_world_size", "dp_world_size", "world_size", "devices"}).value),
      .update_freq = count_in(
          settings.find({"update_freq", "gradient_accumulation_steps", "accumulate_grad_batches"}).value)};
  if (!max_tokens && !batch.samples_per_device) return std::nullopt;

  std::vector<std::string> limits;
  if (max_tokens) limits.push_back(fmt::format("max_tokens {}", *max_tokens));
  if (batch.samples_per_device)
    limits.push_back(fmt::format("{} {}", samples.key, *batch.samples_per_device));
  // A language model's stream is cut into blocks of one length, and only whole ones fit a batch.
  const bool has_equal_blocks =
      length.key == "tokens_per_sample" && settings["sample_break_mode"].text().value_or("none") == "none";
  if (has_equal_blocks && max_tokens && batch.tokens_per_sample) {
    batch.samples_per_device = least(batch.samples_per_device, *max_tokens / *batch.tokens_per_sample);
  }
  batch.tokens_per_device = least(max_tokens, times(batch.samples_per_device, batch.tokens_per_sample));
  const Count batches = times(batch.devices.value_or(1), batch.update_freq.value_or(1));
  batch.tokens_per_update = times(batch.tokens_per_device, batches);
  batch.samples_per_update = times(batch.samples_per_device, batches);

  if (batch.tokens_per_sample) {
    batch.explanation.push_back(
        fmt::format("per sample: {} ({})", amount(batch.tokens_per_sample, {}), length.key));
  }
  batch.explanation.push_back(fmt::format(
      "per device: {} ({})", amount(batch.tokens_per_device, batch.samples_per_device), join(limits, ", ")));
  batch.explanation.push_back(fmt::format("per update: {} (x {}{} x update_freq {})",
                                          amount(batch.tokens_per_update, batch.samples_per_update),
                                          format_count(batch.devices.value_or(1), "device"),
                                          batch.devices ? "" : ", assumed,", batch.update_freq.value_or(1)));
  return batch;
}

}  // namespace ckpt
