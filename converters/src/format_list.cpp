#include <array>

#include "format.h"
#include "torch/torch_file.h"

namespace ckpt {

std::span<const Reader> all_readers() {
  static constexpr auto readers = std::to_array<Reader>({
      // Last, because it also explains the files that are no checkpoints.
      {[](const Candidate& candidate) { return candidate.file != nullptr; }, read_torch_file},
  });
  return readers;
}

std::span<const Writer> all_writers() {
  static constexpr auto writers = std::to_array<Writer>({
      {"torch", ".pt .pth .bin .ckpt .th .tar", "PyTorch", write_torch_file},
  });
  return writers;
}

}  // namespace ckpt
