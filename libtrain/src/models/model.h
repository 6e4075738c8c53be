#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>

#include "checkpoints/saved_run.h"
#include "data/batch.h"
#include "data/survey.h"
#include "nn/output_layer.h"
#include "nn/parameters.h"
#include "options/option_group.h"
#include "tasks/task.h"

namespace ckpt::train {

/// Decodes a batch a token at a time. Each sentence has the same number of consecutive rows: its beams.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Appends one token to each row, and returns the features [row, channel] that predict the next.
  virtual at::Tensor advance(const at::Tensor& tokens) = 0;
  /// Goes on with copies of these rows.
  virtual void keep_rows(const at::Tensor& rows) = 0;
  /// Forgets the sources of all other sentences, once keep_rows has dropped their rows. `sentences` is
  /// on the CPU.
  virtual void keep_sentences(const at::Tensor& sentences) = 0;

  /// Asks every later advance() to keep its attention. Throws if the model has none to show.
  virtual void keep_attention();
  /// Where the last advance() looked in the source, as fp32 [row, source token], with zeros after the end
  /// of a shorter source.
  virtual at::Tensor attention() const { return {}; }
};

class Model {
 public:
  virtual ~Model() = default;

  ParameterStore& parameters() { return store_; }
  const ParameterStore& parameters() const { return store_; }
  at::Device device() const { return store_.device(); }

  /// What predicts each token of `batch.target` but padding, row after row, as [token, channel].
  virtual at::Tensor features(const Batch& batch, Mode mode) const = 0;
  virtual const OutputLayer& output() const = 0;
  /// The output layer for this batch, which differs in a model that has one for each direction.
  virtual const OutputLayer& output_for(const Batch& /*batch*/) const { return output(); }
  /// Throws unless the model generates. A language model ignores the batch, and takes its prompt in steps.
  virtual std::unique_ptr<Decoder> start_decoding(const Batch& batch) const;
  /// What the task's classification head makes of each row, as [row, score]. Throws if there is no such head.
  virtual at::Tensor classify(const TokenMatrix& tokens, Mode mode) const;

  /// The longest sample that it takes, if that is less than its context asked for.
  virtual std::optional<SampleSize> size_limit() const { return std::nullopt; }
  /// True if a source's padding changes what it computes.
  virtual bool reads_padding() const { return false; }
  /// Flat fp32 weights on the CPU, for a run that starts from no checkpoint.
  virtual at::Tensor initial_weights() const { return store_.draw(); }
  /// Brings the names that older releases of fairseq used up to date.
  virtual void upgrade(StoredWeights& weights) const = 0;
  /// An estimate of the memory that a forward and backward pass takes beyond weights and gradients.
  virtual std::int64_t working_bytes(const BatchShape& shape, std::int64_t element_bytes) const = 0;

 protected:
  ParameterStore store_;
};

struct ModelContext {
  const Task& task;
  /// The longest inputs that it must have positions for.
  SampleSize max_size;
  /// The weights that will be loaded, if any. Old ones imply parts of the architecture.
  const StoredWeights* stored = nullptr;
  /// Only a model that will be trained may have parts that `stored` lacks.
  bool will_train = false;
};

/// Makes a model whose parameters are declared, and have no values yet.
using ModelFactory = std::function<std::unique_ptr<Model>(const ModelContext&)>;

/// A value of --arch: defaults for the options of a family of models.
struct Architecture {
  std::string name;
  Dict preset;
};

/// The preset with these values changed.
Dict with(Dict preset, const Dict& changes);

/// Reads --arch and the options of its family.
ModelFactory configure_model(Options& options);

}  // namespace ckpt::train
