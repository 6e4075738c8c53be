#include "pack/packed_file.h"

#include <fmt/format.h>

#include "io/read_ahead.h"
#include "support/pipeline.h"

namespace ckpt::packs {
namespace {

class PackedFile final : public CheckedInPieces, public KeepsTensorsApart {
 public:
  PackedFile(ArchivePtr archive, const Entry& entry) : archive_(std::move(archive)), entry_(entry) {}

  std::uint64_t size() const override { return entry_.size; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    for_each_run(offset, out.size(),
                 [&](std::size_t stream, std::uint64_t from, std::uint64_t done, std::uint64_t count) {
                   archive_->read(stream, from, out.subspan(done, count));
                 });
  }

  void verify_range(std::uint64_t offset, std::uint64_t size) const override {
    for_each_run(offset, size,
                 [&](std::size_t stream, std::uint64_t from, std::uint64_t, std::uint64_t count) {
                   archive_->verify(stream, from, count);
                 });
  }

  Part part_at(std::uint64_t offset) const override {
    const auto next = first_ending_after(offset);
    if (next == entry_.placements.end()) return {entry_.size - offset, false};
    return offset < next->offset ? Part{next->offset - offset, false} : Part{end_of(*next) - offset, true};
  }

 private:
  std::uint64_t end_of(const Placement& placement) const {
    return placement.offset + archive_->contents().streams[placement.stream].size();
  }

  std::vector<Placement>::const_iterator first_ending_after(std::uint64_t offset) const {
    return std::ranges::partition_point(
        entry_.placements, [&](const Placement& placement) { return end_of(placement) <= offset; });
  }

  /// Calls `visit(stream, offset in it, offset in the range, count)` for each part of the range.
  template <typename Visit>
  void for_each_run(std::uint64_t offset, std::uint64_t size, const Visit& visit) const {
    const Contents& contents = archive_->contents();
    const std::vector<Placement>& all = entry_.placements;
    auto next = first_ending_after(offset);
    for (std::uint64_t done = 0, count = 0; done < size; done += count) {
      const std::uint64_t at = offset + done;
      if (next != all.end() && at >= next->offset) {
        count = std::min(size - done, end_of(*next) - at);
        naming(contents.labels[next->label], [&] { visit(next->stream, at - next->offset, done, count); });
        ++next;
        continue;
      }
      const std::uint64_t gap = (next == all.end() ? entry_.size : next->offset) - at;
      const std::uint64_t from =
          (next == all.end() ? contents.streams[*entry_.rest].size() : next->rest_before) - gap;
      count = std::min(size - done, gap);
      naming("", [&] { with_spare([&](std::size_t stream) { visit(stream, from, done, count); }); });
    }
  }

  template <typename Use>
  void with_spare(const Use& use) const {
    try {
      use(*entry_.rest);
    } catch (const ChecksumMismatch&) {
      if (!entry_.spare) throw;
      use(*entry_.spare);
    }
  }

  template <typename Work>
  void naming(const std::string& label, const Work& work) const {
    const auto cause = [&](const Error& error) {
      return fmt::format("{}, so {} of {} is lost", error.cause(), label.empty() ? "a part" : label,
                         entry_.name);
    };
    constexpr const char* advice = "`ckpt verify` lists all that is lost, and `ckpt recover` saves the rest";
    try {
      work();
    } catch (const ChecksumMismatch& error) {
      throw ChecksumMismatch(error.file(), cause(error), Hint{advice});
    } catch (const Truncated& error) {
      throw Truncated(error.file(), cause(error), Hint{advice});
    }
  }

  ArchivePtr archive_;
  const Entry& entry_;
};

/// The ends of the pieces that a file is restored in. No tensor's chunk is cut, and small neighbours go
/// together.
std::vector<std::uint64_t> piece_ends(const Contents& contents, const Entry& entry) {
  std::vector<std::uint64_t> ends;
  std::uint64_t start = 0;
  const auto add_run = [&](std::uint64_t end) {
    for (std::uint64_t at = ends.empty() ? 0 : ends.back(); at < end;) {
      const std::uint64_t next = std::min(end, at + coder::chunk_size);
      if (!ends.empty() && next - start <= coder::chunk_size / 8) {
        ends.back() = next;
      } else {
        start = at;
        ends.push_back(next);
      }
      at = next;
    }
  };
  for (const Placement& placement : entry.placements) {
    add_run(placement.offset);
    add_run(placement.offset + contents.streams[placement.stream].size());
  }
  add_run(entry.size);
  return ends;
}

}  // namespace

StoragePtr packed_file(const ArchivePtr& archive, const Entry& entry) {
  return std::make_shared<PackedFile>(archive, entry);
}

void restore(const ArchivePtr& archive, const Entry& entry, Progress& progress,
             const std::function<void(std::uint64_t, Bytes)>& take) {
  const PackedFile file(archive, entry);
  const std::vector<std::uint64_t> ends = piece_ends(archive->contents(), entry);
  const std::size_t slots = std::min(pipeline_slots(), ends.size());
  const auto buffers = std::make_unique_for_overwrite<std::byte[]>(slots * coder::chunk_size);
  const auto start_of = [&](std::size_t piece) { return piece == 0 ? 0 : ends[piece - 1]; };
  const auto room_for = [&](std::size_t piece) {
    return std::span(&buffers[piece % slots * coder::chunk_size], ends[piece] - start_of(piece));
  };
  Hasher hasher;
  run_pipeline(
      ends.size(),
      [&](std::size_t piece) {
        file.read(start_of(piece), room_for(piece));
        if (take) take(start_of(piece), room_for(piece));
      },
      [&](std::size_t piece) {
        hasher.add(room_for(piece));
        progress.advance(room_for(piece).size());
      });
  if (hasher.finish() != entry.hash)
    throw ChecksumMismatch(archive->file().path(), entry.name + " decodes to other bytes than were packed");
}

}  // namespace ckpt::packs
