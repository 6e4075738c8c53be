#include "trial.h"

#include <algorithm>
#include <format>

#include "device.h"

namespace ckpt::harness {

void Trial::start(std::string setting) {
  check_guards();
  Real::forget_all();
  setting_ = std::move(setting);
}

Doubles Trial::draw(std::size_t count, double bound) {
  Doubles values(count);
  for (double& value : values) value = bound * (static_cast<double>(random_() >> 11) * 0x1p-52 - 1);
  return values;
}

Array Trial::array(const Doubles& values, std::optional<DType> dtype) {
  return arrays_.emplace_back(values, dtype.value_or(dtype_), on_gpu_);
}

std::shared_ptr<std::int64_t[]> Trial::integers(std::span<const std::int64_t> values) const {
  auto copy = std::static_pointer_cast<std::int64_t[]>(allocate(values.size_bytes(), on_gpu_));
  std::ranges::copy(values, copy.get());
  return copy;
}

void Trial::run(const gpu::Kernel& kernel) const {
  if (!on_gpu_) return gpu::emulate(kernel, dtype_);
  gpu::launch(kernel, dtype_);
  wait_for_gpu();
}

void Trial::expect(std::string_view what, const Array& found, const Doubles& expected, double slack) {
  const Doubles values = found.values();
  if (values.empty() || values.size() != expected.size())
    return expect(std::format("the size of {}", what), false);
  double squares = 0;
  for (const double value : expected) squares += value * value;
  const double typical = std::sqrt(squares / static_cast<double>(expected.size()));

  for (std::size_t index = 0; index < values.size(); ++index) {
    const double allowed = Format::of(found.dtype()).spacing_at(expected[index]) / 2 +
                           slack * (std::abs(expected[index]) + typical);
    const double share = std::abs(values[index] - expected[index]) / allowed;
    if (!(share <= 1))
      return expect(std::format("{}[{}] is {:.9g}, not {:.9g}", what, index, values[index], expected[index]),
                    false);
    worst_ = std::max(worst_, share);
  }
  ++checks_;
}

void Trial::expect(std::string_view what, bool holds) {
  ++checks_;
  if (!holds) failures_.push_back(std::format("{}: {}", setting_, what));
}

const std::vector<std::string>& Trial::finish() {
  check_guards();
  if (checks_ == 0) failures_.emplace_back("it checks nothing");
  return failures_;
}

void Trial::check_guards() {
  if (!std::ranges::all_of(arrays_, &Array::has_whole_guards))
    expect("a kernel wrote outside its array", false);
  arrays_.clear();
}

}  // namespace ckpt::harness
