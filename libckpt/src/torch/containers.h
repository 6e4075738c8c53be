#pragma once

#include <cstdint>
#include <string_view>

#include "io/input_file.h"

namespace ckpt {

/// What could be read of a PyTorch file.
struct TorchContents {
  Checkpoint checkpoint;
  /// The file ends early. The storages past that point are lost, and throw when read.
  bool truncated = false;
  std::uint64_t storages = 0;
  std::uint64_t lost_storages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t lost_bytes = 0;
};

bool starts_like_legacy(std::string_view head);

/// Reads any of the containers, as far as the file goes.
TorchContents read_torch_contents(const InputFilePtr& file, const ReadOptions& options);

/// The same, throwing Truncated unless the file is whole.
Checkpoint read_torch(const InputFilePtr& file, const ReadOptions& options);

/// The same, for a file that may be cut short.
Checkpoint salvage_torch(const InputFilePtr& file);

/// PyTorch 1.6 and later, and TorchScript.
TorchContents read_torch_zip(const InputFilePtr& file, const ReadOptions& options);
/// PyTorch 0.1.12 to 1.5: a run of pickles, then the storages.
TorchContents read_torch_legacy(const InputFilePtr& file);
/// The first releases.
TorchContents read_torch_tar(const InputFilePtr& file);

class TorchDialect;
/// Adds the storages that `dialect` has seen declared to the totals.
void count_storages(const TorchDialect& dialect, TorchContents& contents);

/// How much of a truncated file is intact.
std::string describe_truncation(const TorchContents& contents);

}  // namespace ckpt
