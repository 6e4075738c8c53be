#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <cmath>

namespace ckpt::train {

/// While it lives, the CPU has the operators of LibTorch's variable-length attention, without their dropout.
/// They read their arguments by name, so the real schemas and derivatives judge how they are called.
class PackedAttentionStandIn {
 public:
  explicit PackedAttentionStandIn(at::SDPBackend chosen) {
    choice = chosen;
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
    library_.impl("_fused_sdp_choice", torch::CppFunction::makeFromBoxedFunction<&choose>());
    for (const char* name : {"_flash_attention_forward", "_flash_attention_backward",
                             "_efficient_attention_forward", "_efficient_attention_backward"})
      library_.impl(name, torch::CppFunction::makeFromBoxedFunction<&attend_or_differentiate>());
  }

 private:
  /// LibTorch warns of a kernel that replaces its own.
  struct Silence : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  };

  static void choose(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    torch::jit::drop(stack, op.schema().arguments().size());
    torch::jit::push(stack, static_cast<std::int64_t>(choice));
  }

  static void attend_or_differentiate(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const std::vector<c10::IValue> arguments = torch::jit::pop(*stack, schema.arguments().size());
    const bool is_flash = schema.name().starts_with("aten::_flash");
    const bool is_backward = schema.name().ends_with("backward");
    const auto argument = [&](const char* of_flash, const char* of_efficient) {
      const auto index = schema.argumentIndexWithName(is_flash ? of_flash : of_efficient);
      return index ? arguments[*index] : c10::IValue();
    };
    const at::Tensor q = argument("query", "query").toTensor(), k = argument("key", "key").toTensor();
    const at::Tensor v = argument("value", "value").toTensor();
    const at::Tensor query_starts = argument("cum_seq_q", "cu_seqlens_q").toTensor();
    const at::Tensor key_starts = argument("cum_seq_k", "cu_seqlens_k").toTensor();
    const c10::IValue key_counts = argument("seqused_k", "seqlen_k");
    const c10::IValue most_queries = argument("max_q", "max_seqlen_q"),
                      most_keys = argument("max_k", "max_seqlen_k");
    const c10::IValue mask = argument("is_causal", "custom_mask_type");
    TORCH_CHECK(q.dim() == (is_flash ? 3 : 4) && query_starts.is_contiguous() && key_starts.is_contiguous());

    std::vector<at::Tensor> results{at::zeros_like(q), at::zeros_like(k), at::zeros_like(v)};
    const auto *const queries = query_starts.const_data_ptr<int>(), *const keys =
                                                                        key_starts.const_data_ptr<int>();
    for (std::int64_t index = 0; index + 1 < query_starts.numel(); ++index) {
      const int query_count = queries[index + 1] - queries[index];
      const int key_count =
          key_counts.isTensor() ? key_counts.toTensor()[index].item<int>() : keys[index + 1] - keys[index];
      TORCH_CHECK(query_count <= most_queries.toSymInt() && key_count <= most_keys.toSymInt());
      const auto at_queries = [&](const at::Tensor& all) {
        return all.narrow(-3, queries[index], query_count).transpose(-3, -2);
      };
      const auto at_keys = [&](const at::Tensor& all) {
        return all.narrow(-3, keys[index], key_count).transpose(-3, -2);
      };
      const double scale = 1 / std::sqrt(q.size(-1));
      at::Tensor scores = at_queries(q).matmul(at_keys(k).mT()) * scale;
      if (is_flash ? mask.toBool() : mask.toInt() == 1)
        scores += scores.new_full(scores.sizes(), -HUGE_VAL).triu(1);
      const at::Tensor weights = scores.softmax(-1);
      if (!is_backward) {
        at_queries(results[0]).copy_(weights.matmul(at_keys(v)));
        continue;
      }
      const at::Tensor upstream = at_queries(arguments.front().toTensor());
      const at::Tensor weighted = weights * upstream.matmul(at_keys(v).mT());
      const at::Tensor of_scores = (weighted - weights * weighted.sum(-1, true)) * scale;
      at_queries(results[0]).copy_(of_scores.matmul(at_keys(k)));
      at_keys(results[1]).copy_(of_scores.mT().matmul(at_queries(q)));
      at_keys(results[2]).copy_(weights.mT().matmul(upstream));
    }

    results.resize(is_backward ? 3 : 1);
    for (const at::Tensor& result : results) torch::jit::push(stack, result);
    if (is_backward && !is_flash) torch::jit::push(stack, at::Tensor());
    if (is_backward) return;
    for (int unused = 0; unused < (is_flash ? 4 : 3); ++unused) torch::jit::push(stack, at::empty({0}));
    if (!is_flash) torch::jit::push(stack, most_queries, most_keys);
  }

  static inline at::SDPBackend choice = at::SDPBackend::math;
  torch::Library library_{torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__};
};

}  // namespace ckpt::train
