#include "pack/archive.h"

#include <fmt/format.h>

#include "model/storages.h"
#include "pack/chunk_cache.h"
#include "support/chunks.h"

namespace ckpt::packs {
namespace {

std::atomic<std::uint64_t> archives_opened = 0;

class StreamStorage final : public Storage {
 public:
  StreamStorage(const Archive& archive, std::size_t stream) : archive_(archive), stream_(stream) {}

  std::uint64_t size() const override { return archive_.contents().streams[stream_].size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    archive_.read(stream_, offset, out);
  }

 private:
  const Archive& archive_;
  std::size_t stream_;
};

}  // namespace

Archive::Archive(InputFilePtr file, Index index, std::vector<InputFilePtr> bases)
    : file_(std::move(file)),
      index_(std::move(index)),
      bases_(std::move(bases)),
      serial_number_(++archives_opened),
      known_(contents().streams.size()),
      is_sound_(index_.chunks.size()) {
  for (std::uint64_t chunks = 0; const Stream& stream : contents().streams) {
    first_chunks_.push_back(chunks);
    chunks += stream.chunk_count();
  }
  offsets_.reserve(index_.chunks.size());
  for (std::uint64_t offset = index_.head_size; const ChunkRecord& chunk : index_.chunks) {
    offsets_.push_back(offset);
    offset += chunk.stored_size;
  }
}

void Archive::read(std::size_t stream, std::uint64_t offset, std::span<std::byte> out) const {
  const Stream& values = contents().streams[stream];
  while (!out.empty()) {
    const std::uint64_t chunk = offset / coder::chunk_size;
    const std::size_t skip = offset % coder::chunk_size;
    const std::size_t size = values.size_of_chunk(chunk);
    const std::size_t count = std::min(out.size(), size - skip);
    if (count == size && reinterpret_cast<std::uintptr_t>(out.data()) % width_of(values.element) == 0) {
      decode(stream, chunk, out.first(size));
    } else {
      const ChunkBytes bytes = cached_chunk({serial_number_, first_chunks_[stream] + chunk}, size,
                                            [&](std::span<std::byte> room) { decode(stream, chunk, room); });
      std::memcpy(out.data(), bytes.get() + skip, count);
    }
    offset += count;
    out = out.subspan(count);
  }
}

void Archive::verify(std::size_t stream, std::uint64_t offset, std::uint64_t size) const {
  const Scratch scratch;
  for (std::uint64_t chunk = offset / coder::chunk_size; chunk * coder::chunk_size < offset + size; ++chunk) {
    if (!is_sound_[first_chunks_[stream] + chunk])
      decode(stream, chunk, scratch.bytes(contents().streams[stream].size_of_chunk(chunk)));
  }
}

void Archive::know(const Entry& entry, const StoragePtr& bytes) {
  for (const Placement& placement : entry.placements)
    known_[placement.stream] = slice(bytes, placement.offset, contents().streams[placement.stream].size());
}

Reference Archive::reference_of(const Stream& stream) const {
  if (const auto* range = std::get_if<BaseRange>(&stream.reference))
    return reference_in(bases_[range->file], *range);
  const auto* earlier = std::get_if<EarlierStream>(&stream.reference);
  if (!earlier) return {};
  const StoragePtr& known = known_[earlier->stream];
  return {known ? known : std::make_shared<StreamStorage>(*this, earlier->stream),
          contents().streams[earlier->stream].element};
}

/// Less its checksum. It stays until this thread reads another.
Bytes Archive::read_stored(std::uint64_t number) const {
  thread_local std::string buffer(coder::chunk_size + coder::chunk_overhead + crc_size, '\0');
  const std::span<std::byte> stored = writable_bytes(buffer).first(index_.chunks[number].stored_size);
  if (offsets_[number] + stored.size() > file_->size())
    throw Truncated(file_->path(),
                    fmt::format("truncated after {} of its {} bytes", file_->size(), index_.pack_size));
  file_->read(offsets_[number], stored);
  const Bytes chunk = stored.first(stored.size() - crc_size);
  if (crc_of(chunk) != load<std::uint32_t>(&stored[chunk.size()]))
    throw ChecksumMismatch(file_->path(),
                           fmt::format("the chunk at byte {} fails its checksum", offsets_[number]));
  return chunk;
}

void Archive::decode(std::size_t stream, std::uint64_t chunk, std::span<std::byte> out) const {
  const Stream& values = contents().streams[stream];
  const std::uint64_t number = first_chunks_[stream] + chunk;
  const Reference reference = reference_of(values);
  // Reading the reference may read other chunks, so it comes first. A method byte that is damaged fails
  // below.
  std::byte method{};
  if (reference.values && offsets_[number] < file_->size()) file_->read(offsets_[number], {&method, 1});
  const Scratch scratch;
  const std::span<std::byte> expected = scratch.bytes(coder::needs_reference({&method, 1}) ? out.size() : 0);
  if (!expected.empty())
    reference.read(values.element, chunk * coder::chunk_size / width_of(values.element), expected);

  const Bytes stored = read_stored(number);
  try {
    coder::decode_chunk(values.element, stored, expected, out);
    coder::require(crc_of(out) == index_.chunks[number].crc,
                   "a chunk decodes to other bytes than were packed");
  } catch (const Error& error) {
    const auto* range = std::get_if<BaseRange>(&values.reference);
    if (!range || expected.empty()) throw Error(file_->path(), error.cause(), Hint{error.hint()});
    throw Error(bases_[range->file]->path(),
                fmt::format("it differs from the base that {} was packed against", file_->path().string()),
                Hint{"name the right one with --base or CKPT_BASE"});
  }
  is_sound_[number] = true;
}

}  // namespace ckpt::packs
