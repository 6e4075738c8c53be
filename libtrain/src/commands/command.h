#pragma once

#include <memory>

#include "options/option_group.h"

namespace ckpt::train {

/// Making one declares its options, and must change nothing: that is also how --help learns them.
class Command {
 public:
  virtual ~Command() = default;

  /// Returns the exit status.
  virtual int run() = 0;
};

std::unique_ptr<Command> configure_preprocess(Options& options);
std::unique_ptr<Command> configure_train(Options& options);
std::unique_ptr<Command> configure_hydra_train(Options& options);
std::unique_ptr<Command> configure_validate(Options& options);
std::unique_ptr<Command> configure_generate(Options& options);
std::unique_ptr<Command> configure_interactive(Options& options);
std::unique_ptr<Command> configure_score(Options& options);
std::unique_ptr<Command> configure_eval_lm(Options& options);
std::unique_ptr<Command> configure_predict(Options& options);

/// fairseq's flags that steer only Python, and those for features that are missing here.
void declare_common_leftovers(Options& options);
/// The same among its flags for training.
void declare_training_leftovers(Options& options);
/// The same for the other commands that run a model, which do so in one process.
void declare_model_leftovers(Options& options);

}  // namespace ckpt::train
