#include "torch/torch_file.h"

namespace ckpt {

Checkpoint read_torch_file(const Candidate& candidate, const ReadOptions& options) {
  return read_torch(candidate.path, options);
}

std::uint64_t write_torch_file(WriteJob& job) {
  const Checkpoint& checkpoint = job.draft.checkpoint;
  if (checkpoint.source.format == "torchscript") {
    throw Error(checkpoint.source.path,
                "TorchScript archives are read only, since their code is tied to their tensors; "
                "write the weights alone with --to safetensors");
  }
  return write_torch(checkpoint.root, job.path, job.file_options(), job.progress);
}

}  // namespace ckpt
