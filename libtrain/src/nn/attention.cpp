#include "nn/attention.h"

#include <cmath>

namespace ckpt::train {
namespace {

Linear input_projection(const Scope& scope, std::int64_t inputs, std::int64_t width,
                        std::int64_t memory_width) {
  const double gain = memory_width == width ? std::sqrt(0.5) : 1;
  return {scope, inputs, width, xavier(inputs, width, gain), fan_in_uniform(inputs)};
}

at::Tensor append_rows(at::Tensor& room, std::int64_t used, const at::Tensor& later) {
  const std::int64_t needed = used + later.size(0);
  if (!room.defined() || room.size(0) < needed) {
    // In the type that attention computes in, so that the past is not widened again at every step.
    const at::Tensor larger = later.new_empty({2 * needed, later.size(1)}, product_type(later));
    if (used > 0) larger.slice(0, 0, used).copy_(room.slice(0, 0, used));
    room = larger;
  }
  room.slice(0, used, needed).copy_(later);
  return room.slice(0, 0, needed);
}

}  // namespace

KeyValues KvCache::append(const KeyValues& later) {
  KeyValues all{append_rows(buffers_.keys, used_, later.keys),
                append_rows(buffers_.values, used_, later.values)};
  used_ = all.keys.size(0);
  return all;
}

Attention::Attention(const Scope& scope, std::int64_t width, std::int64_t memory_width, std::int64_t heads)
    : heads_(heads),
      key_(input_projection(scope / "k_proj", memory_width, width, memory_width)),
      value_(input_projection(scope / "v_proj", memory_width, width, memory_width)),
      query_(input_projection(scope / "q_proj", width, width, memory_width)),
      output_(scope / "out_proj", width, width, xavier(width, width), Init{.scale = 0}) {}

}  // namespace ckpt::train
