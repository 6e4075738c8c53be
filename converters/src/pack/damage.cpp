#include "pack/damage.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "support/chunks.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

std::vector<bool> broken_streams(const Archive& archive, Progress& progress) {
  const std::vector<Stream>& streams = archive.contents().streams;
  std::vector<Chunk> runs;
  std::uint64_t total = 0;
  for (std::size_t stream = 0; stream < streams.size(); ++stream) {
    add_chunks(runs, stream, streams[stream].size());
    total += streams[stream].size();
  }
  progress.begin("checking", total);
  std::vector<std::atomic<bool>> broken(streams.size());
  parallel_for(runs.size(), [&](std::size_t index) {
    const Chunk& run = runs[index];
    const auto condemn = [&] { broken[run.item] = true; };
    try {
      if (!broken[run.item]) archive.verify(run.item, run.first, run.count);
    } catch (const ChecksumMismatch&) {
      condemn();
    } catch (const Truncated&) {
      condemn();
    }
    progress.advance(run.count);
  });
  return {broken.begin(), broken.end()};
}

}  // namespace

Damage find_damage(const Archive& archive, Progress& progress) {
  const Contents& contents = archive.contents();
  const std::vector<bool> broken = broken_streams(archive, progress);
  Damage damage{
      .is_sound = std::ranges::count(broken, true) == 0 && has_both_indexes(archive.file(), archive.index()),
      .is_truncated = archive.file().size() < archive.index().pack_size};
  for (std::size_t index = 0; index < contents.entries.size(); ++index) {
    const Entry& entry = contents.entries[index];
    const std::size_t known = damage.paths.size();
    if (entry.rest && broken[*entry.rest] && (!entry.spare || broken[*entry.spare]))
      damage.paths.push_back(entry.name);
    for (const Placement& placement : entry.placements) {
      if (broken[placement.stream])
        damage.paths.push_back((contents.is_one_file() ? "" : entry.name + '/') +
                               contents.labels[placement.label]);
    }
    if (damage.paths.size() > known) damage.files.push_back(index);
  }
  return damage;
}

std::string Damage::describe(const Archive& archive) const {
  const std::string what = is_truncated ? fmt::format("truncated after {} of its {} bytes",
                                                      archive.file().size(), archive.index().pack_size)
                                        : "it has changed since it was written";
  if (paths.empty()) return what + ", but nothing is lost yet";
  constexpr std::size_t most_named = 10;
  return fmt::format("{}, and {} lost: {}", what, paths.size() == 1 ? "this is" : "these are",
                     list_some(paths, most_named));
}

}  // namespace ckpt::packs
