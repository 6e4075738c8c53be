#include "pack/writer.h"

#include "pack/damage.h"
#include "pack/packed_file.h"
#include "support/pipeline.h"

namespace ckpt::packs {
namespace {

class PackWriter {
 public:
  PackWriter(Plan& plan, const OutputFile& output, Progress& progress)
      : plan_(plan), output_(output), progress_(progress), slots_(pipeline_slots()) {}

  /// Returns the pack's size.
  std::uint64_t run(Sizes& sizes) {
    const std::string contents = encode_contents(plan_.contents);
    end_ = flushed_ = head_size_for(contents, plan_.contents);
    sizes.index = 2 * end_;
    std::uint64_t total = 0;
    for (const StoragePtr& stream : plan_.streams) total += stream->size();
    progress_.begin("packing", total);
    for (std::size_t entry = 0; entry < plan_.files.size(); ++entry) {
      if (plan_.files[entry]) write_file(plan_.contents.entries[entry], *plan_.files[entry], sizes);
    }
    const std::string index = encode_index(contents, plan_.contents, records_);
    output_.write(0, header_for(index) + index);
    output_.write(end_, index + header_for(index));
    output_.start_flush(0, 0);
    return end_ + index.size() + header_size;
  }

 private:
  struct Task {
    std::size_t stream;
    std::uint64_t chunk;
    /// Where its values lie in the file, if they lie together.
    std::optional<std::uint64_t> offset;
  };

  struct Slot {
    std::unique_ptr<std::byte[]> room = std::make_unique_for_overwrite<std::byte[]>(coder::chunk_size);
    std::span<std::byte> values;
    std::uint32_t crc = 0;
    std::string stored;
  };

  /// The chunks of the streams that this file is the first to have.
  std::vector<Task> tasks_for(const Entry& entry) {
    std::vector<Task> tasks;
    const auto add = [&](std::optional<std::size_t> stream, std::optional<std::uint64_t> offset) {
      if (stream != next_stream_) return;
      for (std::uint64_t chunk = 0; chunk < plan_.contents.streams[next_stream_].chunk_count(); ++chunk)
        tasks.push_back(
            {next_stream_, chunk, offset ? std::optional(*offset + chunk * coder::chunk_size) : offset});
      ++next_stream_;
    };
    add(entry.rest, entry.placements.empty() ? std::optional<std::uint64_t>(0) : std::nullopt);
    for (const Placement& placement : entry.placements) add(placement.stream, placement.offset);
    add(entry.spare, std::nullopt);
    return tasks;
  }

  void encode(const Task& task, Slot& slot) const {
    const Stream& stream = plan_.contents.streams[task.stream];
    slot.values = {slot.room.get(), stream.size_of_chunk(task.chunk)};
    encode_range(stream.element, *plan_.streams[task.stream], plan_.reference_of(stream),
                 task.chunk * coder::chunk_size, slot.values, slot.stored);
    slot.crc = crc_of(slot.values);
    append(slot.stored, crc_of(coder::bytes_of(slot.stored)));
  }

  void write_file(Entry& entry, const Storage& bytes, Sizes& sizes) {
    const std::vector<Task> tasks = tasks_for(entry);
    Hasher hasher;
    run_pipeline(
        tasks.size(), [&](std::size_t index) { encode(tasks[index], slots_[index % slots_.size()]); },
        [&](std::size_t index) {
          const Slot& slot = slots_[index % slots_.size()];
          if (tasks[index].offset) {
            hasher.add_up_to(bytes, *tasks[index].offset);
            hasher.add(slot.values);
          }
          store(slot);
          sizes.of(plan_.contents.streams[tasks[index].stream]) += slot.stored.size();
        });
    hasher.add_up_to(bytes, bytes.size());
    entry.hash = hasher.finish();
  }

  void store(const Slot& slot) {
    output_.write(end_, slot.stored);
    end_ += slot.stored.size();
    records_.push_back({static_cast<std::uint32_t>(slot.stored.size()), slot.crc});
    if (end_ - flushed_ >= flush_step) {
      output_.start_flush(flushed_, flush_step);
      flushed_ += flush_step;
    }
    progress_.advance(slot.values.size());
  }

  Plan& plan_;
  const OutputFile& output_;
  Progress& progress_;
  std::vector<Slot> slots_;
  std::vector<ChunkRecord> records_;
  std::size_t next_stream_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t flushed_ = 0;
};

class WrittenBytes final : public Storage {
 public:
  WrittenBytes(const OutputFile& output, std::uint64_t size) : output_(output), size_(size) {}

  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { output_.read(offset, out); }

 private:
  const OutputFile& output_;
  std::uint64_t size_;
};

/// Reads it as `unpack` will, with the input's files standing in for those that have been restored so far.
void decode_again(const Plan& plan, const InputFilePtr& written, Progress& progress) {
  std::vector<InputFilePtr> bases;
  for (const StoragePtr& base : plan.bases)
    bases.push_back(std::make_shared<InputFile>(written->path(), base));
  const auto archive = std::make_shared<Archive>(written, read_index(*written), std::move(bases));
  progress.begin("verifying", plan.contents.unpacked_bytes());
  for (std::size_t index = 0; index < plan.files.size(); ++index) {
    if (!plan.files[index]) continue;
    const Entry& entry = archive->contents().entries.at(index);
    restore(archive, entry, progress);
    archive->know(entry, plan.files[index]);
  }
  if (!find_damage(*archive, progress).is_sound) throw Error("a second copy is damaged");
}

}  // namespace

Sizes write_pack(Plan& plan, const OutputFile& output, const std::filesystem::path& path,
                 Progress& progress) {
  Sizes sizes;
  const std::uint64_t size = PackWriter(plan, output, progress).run(sizes);
  try {
    decode_again(plan, std::make_shared<InputFile>(path, std::make_shared<WrittenBytes>(output, size)),
                 progress);
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    if (error.names_file() && error.file() != path.string()) throw;
    throw Error(path,
                "what was written does not decode to the input (" + error.cause() + "); nothing was changed",
                Hint{"check the disk and the memory, and try again"});
  }
  return sizes;
}

}  // namespace ckpt::packs
