#include <algorithm>
#include <cmath>

#include "ckpt/quantize.h"

namespace ckpt {

double QuantizationError::relative() const {
  return squared_values > 0 ? std::sqrt(squared_errors / squared_values) : 0;
}

QuantizationError& QuantizationError::operator+=(const QuantizationError& other) {
  values += other.values;
  squared_values += other.squared_values;
  squared_errors += other.squared_errors;
  max_error = std::max(max_error, other.max_error);
  return *this;
}

void ErrorMeter::add(const QuantizationError& part) {
  const std::lock_guard lock(mutex_);
  sum_ += part;
}

std::optional<QuantizationError> ErrorMeter::total() const {
  const std::lock_guard lock(mutex_);
  return sum_.values >= values_ ? std::optional(sum_) : std::nullopt;
}

std::vector<const QuantizedTensor*> Quantization::worst_first() const {
  std::vector<const QuantizedTensor*> measured;
  for (const QuantizedTensor& tensor : tensors) {
    if (tensor.error->total()) measured.push_back(&tensor);
  }
  std::ranges::stable_sort(measured, std::greater(),
                           [](const QuantizedTensor* tensor) { return tensor->error->total()->relative(); });
  return measured;
}

}  // namespace ckpt
