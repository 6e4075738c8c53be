#include <ATen/ops/embedding.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>
#include <cmath>

#include "nn/attend.h"
#include "nn/ops.h"

namespace ckpt::train {
namespace {

/// Sequences as the rows of a padded matrix, which is what LibTorch's fused attention takes.
class Grid {
 public:
  Grid(const std::vector<Span>& sequences, const at::Tensor& packed)
      : rows_(std::ssize(sequences)),
        columns_(std::ranges::max(sequences, {}, &Span::count).count),
        device_(packed.device()) {
    for (const auto& [first, count] : sequences) {
      for (std::int64_t column = 0; column < columns_; ++column) {
        if (column < count) real_cells_.push_back(std::ssize(sources_));
        sources_.push_back(column < count ? first + column : 0);
      }
    }
    is_reshape_ = !is_padded() && std::ssize(sources_) == packed.size(0);
  }

  bool is_padded() const { return real_cells_.size() < sources_.size(); }

  /// From [token, channel] to [row, column, channel].
  at::Tensor pad(const at::Tensor& packed) const {
    return (is_reshape_ ? packed : packed.index_select(0, to_tensor(sources_, device_)))
        .unflatten(0, {rows_, columns_});
  }

  at::Tensor unpad(const at::Tensor& padded) const {
    const at::Tensor cells = padded.flatten(0, 1);
    return is_padded() ? cells.index_select(0, to_tensor(real_cells_, device_)) : cells;
  }

  /// As [row, 1, 1, column].
  at::Tensor real_cells() const {
    const at::Tensor cells = to_tensor(real_cells_, device_);
    return cells.new_zeros({rows_ * columns_}, at::kBool)
        .index_fill_(0, cells, true)
        .view({rows_, 1, 1, columns_});
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  at::Device device_;
  /// The packed row that each cell shows.
  std::vector<std::int64_t> sources_;
  std::vector<std::int64_t> real_cells_;
  bool is_reshape_ = false;
};

}  // namespace

at::Tensor attention_weights(const at::Tensor& queries, const at::Tensor& keys, const SequencePairs& pairs,
                             std::int64_t heads) {
  const auto by_head = [&](const at::Tensor& rows) {
    return rows.to(at::kFloat).unflatten(2, {heads, -1}).transpose(1, 2);
  };
  const Grid query_grid(pairs.queries, queries);
  const Grid key_grid(pairs.keys, keys);
  const at::Tensor scores = by_head(query_grid.pad(queries))
                                .matmul(by_head(key_grid.pad(keys)).transpose(2, 3))
                                .div_(std::sqrt(queries.size(1) / heads))
                                .masked_fill_(key_grid.real_cells().logical_not(), -HUGE_VAL);
  return query_grid.unpad(scores.softmax(3).mean(1));
}

at::Tensor plain::attend(const at::Tensor& queries, const KeyValues& memory,
                         const AttentionMask& attention_mask, std::int64_t heads, double dropout) {
  const auto by_head = [&](const at::Tensor& rows) { return rows.unflatten(2, {heads, -1}).transpose(1, 2); };
  if (const auto* lists = std::get_if<KeyLists>(&attention_mask)) {
    return at::scaled_dot_product_attention(by_head(queries.unsqueeze(1)),
                                            by_head(at::embedding(memory.keys, lists->rows)),
                                            by_head(at::embedding(memory.values, lists->rows)))
        .reshape(queries.sizes());
  }

  const auto& pairs = std::get<SequencePairs>(attention_mask);
  const Grid query_grid(pairs.queries, queries);
  const Grid key_grid(pairs.keys, memory.keys);
  // Padding comes last, so a causal query never sees it.
  const auto mask =
      key_grid.is_padded() && !pairs.is_causal ? std::optional(key_grid.real_cells()) : std::nullopt;
  const at::Tensor attended =
      at::scaled_dot_product_attention(by_head(query_grid.pad(queries)), by_head(key_grid.pad(memory.keys)),
                                       by_head(key_grid.pad(memory.values)), mask, dropout, pairs.is_causal);
  return query_grid.unpad(attended.transpose(1, 2).flatten(2));
}

}  // namespace ckpt::train
