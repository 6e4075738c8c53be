#include "model/whole_values.h"

#include <algorithm>
#include <deque>

#include "model/generated.h"

namespace ckpt {
namespace {

struct RecentValues {
  std::mutex mutex;
  std::deque<WholeValues::Floats> kept;
};

RecentValues& recent_values() {
  // Never destroyed, since a checkpoint may be a static object too.
  static auto* const recent = new RecentValues();
  return *recent;
}

}  // namespace

WholeValues::~WholeValues() {
  const std::lock_guard lock(recent_values().mutex);
  std::erase(recent_values().kept, loaded_.lock());
}

WholeValues::Floats WholeValues::get() const {
  const std::lock_guard own(mutex_);
  if (Floats values = loaded_.lock()) return values;
  auto values = std::make_shared<const std::vector<float>>(read_floats(tensor_, 0, tensor_.element_count()));
  loaded_ = values;
  // Scales, zero points and a LoRA's factor, for the weight that is being finished and for the next.
  constexpr std::size_t most_kept = 6;
  auto& [mutex, kept] = recent_values();
  const std::lock_guard lock(mutex);
  if (kept.size() == most_kept) kept.pop_front();
  kept.push_back(values);
  return values;
}

Tensor loaded_whole(const Tensor& tensor) {
  const auto whole = std::make_shared<const WholeValues>(tensor);
  return generated(tensor.shape, {tensor}, [whole](std::uint64_t first, std::span<float> values) {
    std::copy_n(whole->get()->data() + first, values.size(), values.begin());
  });
}

}  // namespace ckpt
