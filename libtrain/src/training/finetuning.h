#pragma once

#include "nn/parameters.h"
#include "training/resume.h"

namespace ckpt::train {

struct FinetuningOptions {
  OptionGroup in;
  std::vector<std::string> frozen = in.globs("freeze", "do not train the parameters with matching names");
  std::vector<std::string> fresh = in.globs("reinit", "start the matching parameters from random values");
};

/// Marks the parameters that are not trained. A run that resumes keeps those that it had.
void freeze(ParameterStore& store, const FinetuningOptions& options, const Resumption* resumption);
/// Makes the run ignore what its starting weights hold, or lack, for the parameters of --reinit.
void reinitialize(const ParameterStore& store, const FinetuningOptions& options, Resumption* resumption);

}  // namespace ckpt::train
