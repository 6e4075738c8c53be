#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "nn/packing.h"

namespace ckpt::train {

/// What attention looks at, each as [token, channel].
struct KeyValues {
  at::Tensor keys;
  at::Tensor values;
};

/// The queries of each sequence see the keys of its partner. The sequences of queries lie end to end, and in
/// training so do those of keys.
struct SequencePairs {
  std::vector<Span> queries;
  std::vector<Span> keys;
  /// A query sees the keys up to its own place only.
  bool is_causal = false;
  /// The spans on the device, from the first attention that needs them there. Copies share it, so all layers
  /// of a stack make one upload, and the spans must not change after that.
  std::shared_ptr<at::Tensor> bounds = std::make_shared<at::Tensor>();
};

/// Each query sees a list of keys of its own. So beams share the keys of their common past, and none is
/// copied.
struct KeyLists {
  /// As [query, time].
  at::Tensor rows;
};

using AttentionMask = std::variant<SequencePairs, KeyLists>;

/// Scaled dot-product attention of `queries` [token, channel]. KeyLists are for decoding: they take no
/// dropout, and give no gradient.
at::Tensor attend(const at::Tensor& queries, const KeyValues& memory, const AttentionMask& attention_mask,
                  std::int64_t heads, double dropout);

/// How much each query attends to each key of its sequence, averaged over the heads. The result is fp32
/// [query, key], with zeros after the keys of a shorter sequence.
at::Tensor attention_weights(const at::Tensor& queries, const at::Tensor& keys, const SequencePairs& pairs,
                             std::int64_t heads);

/// The same by LibTorch's variable-length kernels, which take the rows as they lie. Nothing if none of them
/// takes this device, type, dropout or width of a head.
std::optional<at::Tensor> attend_packed(const at::Tensor& queries, const KeyValues& memory,
                                        const SequencePairs& pairs, std::int64_t heads, double dropout);

namespace plain {
at::Tensor attend(const at::Tensor& queries, const KeyValues& memory, const AttentionMask& attention_mask,
                  std::int64_t heads, double dropout);
}  // namespace plain

}  // namespace ckpt::train
