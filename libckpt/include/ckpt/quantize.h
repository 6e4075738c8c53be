#pragma once

// What quantizing takes and reports. converters/quantize.h has the transform itself.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

struct QuantizeOptions {
  /// As `--type` spells it.
  std::string type;
  /// Globs of the weights to leave as they are.
  std::vector<std::string> keep;
  /// What llama-imatrix wrote, if there is one: how much each column of each matrix matters.
  std::filesystem::path importance_matrix;
};

/// How far some values have moved, as sums that can be added up.
struct QuantizationError {
  std::uint64_t values = 0;
  double squared_values = 0;
  double squared_errors = 0;
  double max_error = 0;

  /// sqrt(squared_errors / squared_values), or 0 if all values are zero.
  double relative() const;
  QuantizationError& operator+=(const QuantizationError& other);
};

/// Sums the error of one tensor while it is read, from any thread, so that measuring needs no second pass.
class ErrorMeter {
 public:
  explicit ErrorMeter(std::uint64_t values) : values_(values) {}

  void add(const QuantizationError& part);
  /// Null until the whole tensor has been read, which a dry run never does.
  std::optional<QuantizationError> total() const;

 private:
  std::uint64_t values_;
  mutable std::mutex mutex_;
  QuantizationError sum_;
};

struct QuantizedTensor {
  /// In the output.
  std::string name;
  /// Its own, which in a mix may differ from the model's: `Q6_K`.
  std::string type;
  Shape shape;
  std::uint64_t bytes = 0;
  std::shared_ptr<const ErrorMeter> error;
};

struct Quantization {
  /// Lazy: the errors are known once it has been saved.
  Rewrite rewrite;
  std::string type;
  std::vector<QuantizedTensor> tensors;
  /// The weights that QuantizeOptions::keep has spared.
  std::vector<std::string> kept;

  /// The measured tensors, from the largest relative error down.
  std::vector<const QuantizedTensor*> worst_first() const;
};

}  // namespace ckpt
