#include <ATen/SDPBackend.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "nn/attend.h"
#include "nn/ops.h"

namespace ckpt::train {
namespace {

std::int64_t longest_of(const std::vector<Span>& spans) {
  return std::ranges::max(spans, {}, &Span::count).count;
}

/// Whether the spans cover all `rows`, one after another.
bool tile(const std::vector<Span>& spans, std::int64_t rows) {
  std::int64_t next = 0;
  for (const Span& span : spans) next = span.first == next ? next + span.count : -1;
  return next == rows;
}

/// In 32 bits, as [3, sequence + 1]: where the queries start, where the keys start, and how many keys there
/// are.
const at::Tensor& bounds_on(at::Device device, const SequencePairs& pairs) {
  if (pairs.bounds->defined()) return *pairs.bounds;
  std::vector<std::int32_t> numbers;
  const auto add = [&](std::int64_t number) { numbers.push_back(static_cast<std::int32_t>(number)); };
  for (const std::vector<Span>* spans : {&pairs.queries, &pairs.keys}) {
    for (const Span& span : *spans) add(span.first);
    add(spans->back().first + spans->back().count);
  }
  for (const Span& span : pairs.keys) add(span.count);
  add(0);
  return *pairs.bounds = upload(at::tensor(numbers, at::kInt).view({3, -1}), device);
}

/// LibTorch knows which of its kernels take this GPU, type and width, though it asks for a padded batch.
at::SDPBackend choose_attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                                double dropout) {
  static const c10::OperatorHandle packed =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::_efficient_attention_forward", "");
  if (!packed.hasKernelForDispatchKey(queries.options().computeDispatchKey())) return at::SDPBackend::math;
  const auto as_batch = [](const at::Tensor& rows) { return rows.unsqueeze(0).transpose(1, 2); };
  return static_cast<at::SDPBackend>(
      at::_fused_sdp_choice(as_batch(queries), as_batch(keys), as_batch(values), {}, dropout));
}

}  // namespace

std::optional<at::Tensor> attend_packed(const at::Tensor& queries, const KeyValues& memory,
                                        const SequencePairs& pairs, std::int64_t heads, double dropout) {
  // The kernels give each sequence a place along one side of their grid.
  constexpr std::size_t most_sequences = 65'535;
  const auto is_empty = [](const Span& span) { return span.count == 0; };
  // In decoding, finished sentences leave gaps among the keys. Only the forward kernels can skip those.
  const bool has_gaps = !tile(pairs.keys, memory.keys.size(0));
  const bool needs_gradients =
      at::GradMode::is_enabled() &&
      (queries.requires_grad() || memory.keys.requires_grad() || memory.values.requires_grad());
  // The flash kernel aligns a causal mask with the last key, and we align it with the first.
  const bool is_skewed =
      pairs.is_causal && !std::ranges::equal(pairs.queries, pairs.keys, {}, &Span::count, &Span::count);
  if (pairs.queries.empty() || pairs.queries.size() > most_sequences || queries.size(1) / heads % 8 != 0 ||
      !tile(pairs.queries, queries.size(0)) || (has_gaps && needs_gradients) || is_skewed ||
      std::ranges::any_of(pairs.queries, is_empty) || std::ranges::any_of(pairs.keys, is_empty))
    return std::nullopt;

  const auto by_head = [&](const at::Tensor& rows) { return rows.unflatten(1, {heads, -1}); };
  const at::Tensor q = by_head(queries), k = by_head(memory.keys), v = by_head(memory.values);
  const at::SDPBackend choice = choose_attention(q, k, v, dropout);
  // On packed rows, the efficient kernel offsets its random numbers by another count of keys in the backward
  // pass than in the forward pass, and so would drop other weights.
  const bool is_efficient = choice == at::SDPBackend::efficient_attention && dropout == 0;
  if (choice != at::SDPBackend::flash_attention && !is_efficient) return std::nullopt;

  const at::Tensor& bounds = bounds_on(queries.device(), pairs);
  const auto key_counts = has_gaps ? std::optional(bounds[2].slice(0, 0, -1)) : std::nullopt;
  if (choice == at::SDPBackend::flash_attention)
    return std::get<0>(at::_flash_attention_forward(q, k, v, bounds[0], bounds[1], longest_of(pairs.queries),
                                                    longest_of(pairs.keys), dropout, pairs.is_causal,
                                                    /*return_debug_mask=*/false, {}, {}, {}, key_counts))
        .flatten(1);
  return std::get<0>(at::_efficient_attention_forward(q.unsqueeze(0), k.unsqueeze(0), v.unsqueeze(0), {},
                                                      bounds[0], bounds[1], longest_of(pairs.queries),
                                                      longest_of(pairs.keys), dropout,
                                                      /*custom_mask_type=*/pairs.is_causal ? 1 : 0,
                                                      /*compute_log_sumexp=*/needs_gradients, {}, key_counts))
      .reshape(queries.sizes());
}

}  // namespace ckpt::train
