#include "converters/recover.h"

#include <algorithm>

#include "ckpt/url.h"
#include "container/format.h"
#include "converters/pack.h"
#include "layout/folder_inventory.h"
#include "pack/damage.h"
#include "pack/opening.h"

namespace ckpt {
namespace {

/// Of a folder only the main weights are recovered, and its other files are copied.
void refuse_damage_beside_weights(const packs::Place& place, const Source& source, Progress& progress) {
  const packs::ArchivePtr archive = packs::open_archive(place.pack);
  const std::string folder = place.inside.empty() ? "" : place.inside + '/';
  const FolderFile* main = main_file(source);
  for (const std::size_t index : packs::find_damage(*archive, progress).files) {
    const std::string& name = archive->contents().entries[index].name;
    if (!name.starts_with(folder)) continue;
    const auto file = std::ranges::find(source.folder, name.substr(folder.size()), &FolderFile::name);
    if (file != source.folder.end() && main && (file->is_main || file->index == main->name)) continue;
    throw ChecksumMismatch(
        place.pack->path(), name + " is damaged",
        Hint{"`ckpt unpack --skip-damaged` writes the files that are whole, and `ckpt recover "
             "PACK/FILE` saves the other tensors of one"});
  }
}

}  // namespace

Recovery recover_checkpoint(const std::filesystem::path& path, Progress& progress) {
  // What is around the tensors has a second copy in a pack, so a damaged one still opens.
  if (const std::optional<packs::Place> place = packs::place_of(path)) {
    Checkpoint checkpoint = blaming(concealed(path), [&] { return open_pack(path, {}); });
    if (!checkpoint.source.folder.empty()) refuse_damage_beside_weights(*place, checkpoint.source, progress);
    return recover(std::move(checkpoint), progress);
  }
  const Candidate candidate = unwrapped_candidate_at(path);
  return blaming(candidate.path, [&] {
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
