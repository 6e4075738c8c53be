#include "torch/torch_file.h"

#include "container/flat_weights.h"
#include "converters/models.h"
#include "layout/layout.h"
#include "torch/containers.h"

namespace ckpt {

Checkpoint read_torch_file(const Candidate& candidate, const ReadOptions& options) {
  return read_torch(candidate.file, options);
}

Checkpoint salvage_torch_file(const Candidate& candidate) { return salvage_torch(candidate.file); }

std::uint64_t write_torch_file(WriteJob& job) {
  const Checkpoint& checkpoint = job.draft.checkpoint;
  if (checkpoint.source.format == "torchscript") {
    throw Error(checkpoint.source.path,
                "TorchScript archives are read only, since their code is tied to their tensors; "
                "write the weights alone with --to safetensors");
  }
  warn_of_lost_metadata(job);
  return write_torch(checkpoint.root, job.path, job.file_options(), job.progress);
}

std::uint64_t write_fairseq_file(WriteJob& job) {
  if (detect_layout(job.draft.checkpoint).name != "fairseq") job.draft = to_fairseq(std::move(job.draft));
  return write_torch_file(job);
}

}  // namespace ckpt
