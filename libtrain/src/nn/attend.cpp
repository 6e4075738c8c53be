#include "nn/attend.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <mutex>

#include "kernels/heads.h"
#include "nn/backend.h"
#include "nn/fused.h"
#include "nn/parallel.h"

namespace ckpt::train {
namespace {

struct AttentionPlan {
  SequencePairs pairs;
  std::int64_t heads = 1;
  kernels::DropoutMask mask;
};

/// Contiguous and in fp32.
struct Operands {
  at::Tensor queries;
  KeyValues memory;
  at::Tensor output;
  /// As [head, query].
  at::Tensor normalizers;
};

/// Calls `visit` with each head of each pair, and the offsets of its first query and first key.
template <typename Visit>
void for_each_head(const AttentionPlan& plan, const Operands& operands, Visit visit) {
  const std::int64_t pairs = std::ssize(plan.pairs.queries);
  const std::int64_t stride = operands.queries.size(1);
  const std::int64_t width = stride / plan.heads;
  const FloatRows queries(operands.queries), keys(operands.memory.keys), values(operands.memory.values);
  const FloatRows output(operands.output), normalizers(operands.normalizers);
  // Threads get whole heads, since the pairs are sorted by length.
  const std::int64_t elements = 8 * (operands.queries.size(0) + operands.memory.keys.size(0)) * width /
                                std::max<std::int64_t>(pairs, 1);
  parallel_for_each(plan.heads * pairs, elements, [&](std::int64_t task) {
    const std::int64_t head = task / pairs;
    const Span query_span = plan.pairs.queries[task % pairs];
    const Span key_span = plan.pairs.keys[task % pairs];
    const std::int64_t query_offset = query_span.first * stride + head * width;
    const std::int64_t key_offset = key_span.first * stride + head * width;
    visit(kernels::Head{.query_count = static_cast<std::size_t>(query_span.count),
                        .key_count = static_cast<std::size_t>(key_span.count),
                        .width = static_cast<std::size_t>(width),
                        .stride = static_cast<std::size_t>(stride),
                        .is_causal = plan.pairs.is_causal,
                        .mask = plan.mask[task],
                        .queries = queries[0] + query_offset,
                        .keys = keys[0] + key_offset,
                        .values = values[0] + key_offset,
                        .output = output[0] + query_offset,
                        .normalizers = normalizers[head] + query_span.first},
          query_offset, key_offset);
  });
}

struct PairedAttention : torch::autograd::Function<PairedAttention> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& queries, const at::Tensor& keys,
                            const at::Tensor& values, const AttentionPlan& plan) {
    const Operands operands{widened(queries),
                            {widened(keys), widened(values)},
                            at::empty(queries.sizes(), at::kFloat),
                            at::empty({plan.heads, queries.size(0)}, at::kFloat)};
    for_each_head(plan, operands,
                  [](const kernels::Head& head, std::int64_t, std::int64_t) { kernels::attend(head); });
    at::Tensor output = operands.output.to(queries.scalar_type());
    context->save_for_backward({queries, keys, values, output, operands.normalizers});
    remember(context, plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const Operands operands{
        widened(saved[0]), {widened(saved[1]), widened(saved[2])}, widened(saved[3]), saved[4]};
    const at::Tensor upstream = widened(gradients[0]);
    variable_list results{at::empty_like(operands.queries),
                          at::empty_like(operands.memory.keys),
                          at::empty_like(operands.memory.values),
                          {}};
    const FloatRows of_output(upstream), of_queries(results[0]), of_keys(results[1]), of_values(results[2]);
    for_each_head(recall<AttentionPlan>(context), operands,
                  [&](const kernels::Head& head, std::int64_t query, std::int64_t key) {
                    kernels::attend_backward(head, {of_output[0] + query, of_queries[0] + query,
                                                    of_keys[0] + key, of_values[0] + key});
                  });
    return results;
  }
};

at::Tensor attend_to_lists(const at::Tensor& queries, const KeyValues& memory, const at::Tensor& lists,
                           std::int64_t heads) {
  const at::Tensor rows = lists.contiguous();
  const std::int64_t* const listed = rows.const_data_ptr<std::int64_t>();
  const std::int64_t length = rows.size(1);
  const auto stride = static_cast<std::size_t>(queries.size(1));
  const std::size_t width = stride / heads;
  at::Tensor output = at::empty_like(queries);
  const FloatRows query_rows(queries), keys(memory.keys), values(memory.values), results(output);
  parallel_for_each(queries.size(0), length * queries.size(1), [&](std::int64_t query) {
    for (std::size_t offset = 0; offset < stride; offset += width) {
      kernels::attend_to_rows({.width = width,
                               .stride = stride,
                               .queries = query_rows[query] + offset,
                               .keys = keys[0] + offset,
                               .values = values[0] + offset,
                               .output = results[query] + offset},
                              {listed + query * length, listed + (query + 1) * length});
    }
  });
  return output;
}

/// cuDNN builds a plan for each new shape, and nearly every batch has one.
void avoid_cudnn_attention() {
  static std::once_flag once;
  std::call_once(once, [] { at::globalContext().setSDPUseCuDNN(false); });
}

}  // namespace

at::Tensor attend(const at::Tensor& queries, const KeyValues& memory, const AttentionMask& attention_mask,
                  std::int64_t heads, double dropout) {
  const auto* const pairs = std::get_if<SequencePairs>(&attention_mask);
  if (backend_on(queries.device()) != Backend::vector) {
    avoid_cudnn_attention();
    const auto packed = pairs ? attend_packed(queries, memory, *pairs, heads, dropout) : std::nullopt;
    return packed ? *packed : plain::attend(queries, memory, attention_mask, heads, dropout);
  }
  if (pairs)
    return PairedAttention::apply(queries, memory.keys, memory.values,
                                  AttentionPlan{*pairs, heads, draw_mask(dropout)});
  return attend_to_lists(widened(queries), {widened(memory.keys), widened(memory.values)},
                         std::get<KeyLists>(attention_mask).rows, heads)
      .to(queries.scalar_type());
}

}  // namespace ckpt::train
