#include "models/fconv/timeline.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <span>
#include <utility>

#include "models/fconv/convolution.h"

namespace ckpt::train::fconv {

at::Tensor WholeRows::convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias) {
  const std::int64_t others = kernel.size(0) - 1;
  return fconv::convolve(input, kernel, bias, {pairs_.queries, pairs_.keys.empty() ? others / 2 : others});
}

at::Tensor WholeRows::every(std::int64_t stride, const at::Tensor& input) {
  return stride == 1 ? input : input.index_select(0, strands(stride, input.device()).keyed);
}

at::Tensor WholeRows::attend_to_past(const at::Tensor& queries, const KeyValues& own, std::int64_t heads,
                                     std::int64_t stride) {
  const Strands& dealt = strands(stride, queries.device());
  return attend(queries.index_select(0, dealt.queries),
                {rows_or_zeros(own.keys, dealt.keys), rows_or_zeros(own.values, dealt.keys)},
                SequencePairs{dealt.sequences, dealt.sequences, true}, heads, 0)
      .index_select(0, dealt.places);
}

at::Tensor WholeRows::attend_to_prompt(const at::Tensor& queries, const KeyValues& prompts,
                                       std::int64_t heads) {
  return attend(queries, prompts, pairs_, heads, 0);
}

const WholeRows::Strands& WholeRows::strands(std::int64_t stride, at::Device device) {
  if (const auto found = strands_.find(stride); found != strands_.end()) return found->second;

  std::vector<Span> sequences;
  std::vector<std::int64_t> keyed, queries, keys, places;
  for (const auto& [first, length] : pairs_.queries) {
    places.resize(first + length);
    for (std::int64_t phase = 0; phase < std::min(stride, length); ++phase) {
      const std::int64_t start = std::ssize(queries);
      // Only the row's first token sees nothing but the zeros. The other strands start with a spare query.
      for (std::int64_t time = phase == 0 ? 0 : phase - stride; time < length; time += stride) {
        if (time >= 0) places[first + time] = std::ssize(queries);
        queries.push_back(first + std::max<std::int64_t>(time, 0));
        keys.push_back(time > 0 ? std::ssize(keyed) + (time - 1) / stride : no_row);
      }
      sequences.push_back({start, std::ssize(queries) - start});
    }
    for (std::int64_t time = 0; time < length; time += stride) keyed.push_back(first + time);
  }
  return strands_[stride] = {std::move(sequences), to_tensor(keyed, device), to_tensor(queries, device),
                             to_tensor(keys, device), to_tensor(places, device)};
}

std::int64_t Steps::advance() {
  windows_.used = pasts_.used = constants_.used = 0;
  return ++time_;
}

void Steps::keep_rows(const at::Tensor& rows) {
  for (at::Tensor& window : windows_.states) window = window.index_select(0, rows);
  for (Past& past : pasts_.states) past.seen = past.seen.index_select(0, rows);
}

at::Tensor Steps::convolve(const at::Tensor& input, const at::Tensor& kernel, const at::Tensor& bias) {
  at::Tensor& window = windows_.next();
  if (time_ == 0) window = input.new_zeros({input.size(0), kernel.size(0), input.size(1)});
  window = at::cat({window.slice(1, 1), input.unsqueeze(1)}, 1);
  return apply_kernel(window, kernel, bias);
}

at::Tensor Steps::every(std::int64_t stride, const at::Tensor& input) {
  return time_ % stride == 0 ? input : input.slice(0, 0, 0);
}

at::Tensor Steps::attend_to_past(const at::Tensor& queries, const KeyValues& own, std::int64_t heads,
                                 std::int64_t stride) {
  Past& past = pasts_.next();
  if (time_ == 0) {
    const at::Tensor zeros = queries.new_zeros({1, queries.size(1)});
    past.all = past.store.append({zeros, zeros});
    past.seen = queries.new_zeros({queries.size(0), 1}, at::kLong);
  }
  at::Tensor found = attend(queries, past.all, KeyLists{past.seen}, heads, 0);
  if (time_ % stride == 0) {
    const std::int64_t stored = past.all.keys.size(0);
    past.all = past.store.append(own);
    const at::Tensor newest = at::arange(stored, past.all.keys.size(0), past.seen.options());
    past.seen = at::cat({past.seen, newest.unsqueeze(1)}, 1);
  }
  return found;
}

at::Tensor Steps::attend_to_prompt(const at::Tensor& queries, const KeyValues& prompts, std::int64_t heads) {
  return attend(queries, prompts, prompts_.seen_by(queries.size(0)), heads, 0);
}

at::Tensor Steps::constant(const std::function<at::Tensor()>& compute) {
  at::Tensor& value = constants_.next();
  if (time_ == 0) value = compute();
  return value;
}

}  // namespace ckpt::train::fconv
