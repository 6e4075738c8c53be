#include "pack/index.h"

#include <fmt/format.h>

#include "coder/zstd_frames.h"
#include "io/read_ahead.h"
#include "model/storages.h"

namespace ckpt::packs {
namespace {

constexpr std::uint32_t format_version = 1;

enum class End : std::uint8_t { front, back };

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t index_crc;
  std::uint64_t index_size;
};
static_assert(sizeof(Header) == header_size && sizeof(ChunkRecord) == 8);

std::optional<Header> header_at(const InputFile& file, End end) {
  if (file.size() < header_size) return std::nullopt;
  const auto header =
      load<Header>(peek(file, end == End::front ? 0 : file.size() - header_size, header_size).data());
  return std::ranges::equal(header.magic, magic) ? std::optional(header) : std::nullopt;
}

/// Null if it is damaged.
std::optional<std::string> index_at(const InputFile& file, End end) {
  constexpr std::uint64_t largest = std::uint64_t{1} << 30;
  const std::optional<Header> header = header_at(file, end);
  if (!header || header->version != format_version ||
      header->index_size > std::min(largest, file.size() - header_size))
    return std::nullopt;
  const std::uint64_t start =
      end == End::front ? header_size : file.size() - header_size - header->index_size;
  std::string index = read_bytes(file, start, header->index_size);
  if (index.empty() || crc_of(coder::bytes_of(index)) != header->index_crc) return std::nullopt;
  return index;
}

[[noreturn]] void refuse_lost_index(const InputFile& file) {
  const std::optional<Header> front = header_at(file, End::front);
  if (front && front->version != format_version) {
    throw Error(file.path(),
                fmt::format("it is a pack of version {}, and this ckpt reads version {}", front->version,
                            format_version),
                Hint{"upgrade ckpt"});
  }
  const Hint again{"copy or download it again"};
  if (file.size() < header_size || (front && front->index_size > file.size() - header_size))
    throw Truncated(file.path(),
                    fmt::format("truncated after {} bytes, inside the pack's index", file.size()), again);
  throw ChecksumMismatch(file.path(),
                         "both copies of the pack's index are damaged, so nothing in it can be found", again);
}

std::uint64_t chunks_in(const Contents& contents) {
  std::uint64_t count = 0;
  for (const Stream& stream : contents.streams) count += stream.chunk_count();
  return count;
}

Index parse_index(Bytes bytes) {
  coder::Fields fields(bytes);
  std::string plain(fields.varint(max_contents_bytes), '\0');
  coder::decode_zstd(fields.sized(), writable_bytes(plain));
  Index index{parse_contents(coder::bytes_of(plain), fields.rest().size() / sizeof(ChunkRecord))};
  for (Entry& entry : index.contents.entries) {
    if (entry.is_file()) entry.hash = fields.fixed<Hash>();
  }
  index.head_size = header_size + bytes.size();
  index.pack_size = 2 * index.head_size;
  index.chunks.reserve(chunks_in(index.contents));
  for (const Stream& stream : index.contents.streams) {
    for (std::uint64_t chunk = 0; chunk < stream.chunk_count(); ++chunk) {
      const std::uint64_t size = index.chunks.emplace_back(fields.fixed<ChunkRecord>()).stored_size;
      constexpr std::size_t least = coder::chunk_overhead + crc_size;
      coder::require(size >= least && size <= least + stream.size_of_chunk(chunk),
                     "a chunk has the wrong size");
      index.pack_size += size;
    }
  }
  fields.finish();
  return index;
}

}  // namespace

std::string encode_contents(const Contents& contents) {
  const std::string plain = serialize(contents);
  std::size_t placements = 0;
  for (const Entry& entry : contents.entries) placements += entry.placements.size();
  if (plain.size() > max_contents_bytes || placements > max_placements ||
      contents.entries.size() > max_entries)
    throw Error("it has more files or tensors than one pack can list", Hint{"pack its parts one by one"});
  std::string frame;
  coder::append_zstd(frame, coder::bytes_of(plain), 6);
  std::string out;
  coder::append_varint(out, plain.size());
  coder::append_sized(out, coder::bytes_of(frame));
  return out;
}

std::uint64_t head_size_for(std::string_view encoded_contents, const Contents& contents) {
  return header_size + encoded_contents.size() +
         sizeof(Hash) * std::ranges::count_if(contents.entries, &Entry::is_file) +
         sizeof(ChunkRecord) * chunks_in(contents);
}

std::string encode_index(std::string encoded_contents, const Contents& contents,
                         std::span<const ChunkRecord> chunks) {
  for (const Entry& entry : contents.entries) {
    if (entry.is_file()) append(encoded_contents, entry.hash);
  }
  coder::append_bytes(encoded_contents, as_bytes(chunks));
  return encoded_contents;
}

std::string header_for(std::string_view index) {
  std::string header(magic);
  append(header, format_version);
  append(header, crc_of(coder::bytes_of(index)));
  append(header, std::uint64_t{index.size()});
  return header;
}

bool is_pack_file(const InputFile& file, std::string_view head) {
  return head.starts_with(magic) || (file.path().extension() == extension && header_at(file, End::back));
}

Index read_index(const InputFile& file) {
  std::optional<std::string> bytes = index_at(file, End::front);
  if (!bytes) bytes = index_at(file, End::back);
  if (!bytes) refuse_lost_index(file);
  return blaming(file.path(), [&] { return parse_index(coder::bytes_of(*bytes)); });
}

bool has_both_indexes(const InputFile& file, const Index& index) {
  const std::optional<std::string> front = index_at(file, End::front);
  return file.size() == index.pack_size && front && front == index_at(file, End::back);
}

}  // namespace ckpt::packs
