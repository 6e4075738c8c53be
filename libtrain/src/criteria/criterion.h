#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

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
  /// The rest of the gradient of `loss`, if its own graph covers only a part. Each runs a forward pass and
  /// returns a scalar to differentiate, which must happen before the next is called.
  std::vector<std::function<at::Tensor()>> deferred;

  /// Waits for the device.
  Tally tally() const;
};

class Criterion {
 public:
  virtual ~Criterion() = default;

  /// fairseq's class, which checkpoints name.
  virtual std::string class_name() const = 0;
  virtual bool reports_accuracy() const = 0;
  /// Throws unless it suits the task and the model. It must come before the first batch.
  virtual void prepare(const Task& task, const Model& model) = 0;
  virtual BatchLoss operator()(const Model& model, const Batch& batch, Mode mode) const = 0;

  /// An estimate of the memory that a training pass takes beyond weights and gradients.
  virtual std::int64_t working_bytes(const Model& model, const BatchShape& shape,
                                     std::int64_t element_bytes) const {
    return model.working_bytes(shape, element_bytes);
  }
};

/// Throws unless the task has one of these goals, naming the criterion that suits it.
void require_goal(const Task& task, std::initializer_list<Goal> goals);

/// Reads --criterion and its options. The task's come first.
std::unique_ptr<Criterion> configure_criterion(Options& options);

}  // namespace ckpt::train
