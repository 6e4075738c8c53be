#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>

#include "models/model.h"
#include "report/metrics.h"

namespace ckpt::train {

/// A criterion's sums over one batch.
struct BatchLoss {
  /// What training minimises.
  at::Tensor loss;
  at::Tensor nll;
  /// Undefined unless accuracy is reported.
  at::Tensor correct;
  /// What is known without waiting for the device.
  Tally counts;

  /// Waits for the device.
  Tally tally() const;
};

class Criterion {
 public:
  virtual ~Criterion() = default;

  /// fairseq's class, which checkpoints name.
  virtual std::string class_name() const = 0;
  virtual bool reports_accuracy() const = 0;
  virtual BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const = 0;
};

/// Reads --criterion and its options.
std::unique_ptr<Criterion> configure_criterion(Options& options);

}  // namespace ckpt::train
