#include "converters/recover.h"

#include "converters/pack.h"
#include "format.h"
#include "pack/pack_format.h"

namespace ckpt {

Recovery recover_checkpoint(const std::filesystem::path& path, Progress& progress) {
  // What is around the tensors has a second copy in a pack, so a damaged one still opens.
  if (is_packed(path)) return recover(blaming(path, [&] { return open_pack(path, {}); }), progress);
  const Candidate candidate = candidate_at(path);
  return blaming(path, [&] {
    const Reader& reader = reader_for(candidate);
    if (reader.salvage) return recover(reader.salvage(candidate), progress);
    try {
      return recover(reader.read(candidate, {}), progress);
    } catch (const Truncated& error) {
      throw Truncated(error.file(), error.cause(),
                      Hint{"copy it again, since only a single PyTorch or safetensors file can be recovered "
                           "once it is cut"});
    }
  });
}

}  // namespace ckpt
