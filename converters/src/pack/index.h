#pragma once

// A pack is its header and its index, the chunks, and then the index and the header again.

#include "io/input_file.h"
#include "pack/contents.h"

namespace ckpt::packs {

inline constexpr std::string_view magic =
    "\x89"
    "CKPACK\n";
inline constexpr std::string_view extension = ".ckpack";
inline constexpr std::size_t header_size = 24;
/// Each stored chunk ends in the CRC-32 of its other bytes.
inline constexpr std::size_t crc_size = 4;

struct ChunkRecord {
  std::uint32_t stored_size = 0;
  /// Of the values.
  std::uint32_t crc = 0;
};

struct Index {
  Contents contents;
  /// Stream by stream.
  std::vector<ChunkRecord> chunks;
  /// Of the header and the index, which is where the first chunk lies.
  std::uint64_t head_size = 0;
  /// What the file's size should be.
  std::uint64_t pack_size = 0;
};

/// The index starts with this, which is known before any chunk is coded. Throws if it is past a limit.
std::string encode_contents(const Contents& contents);
/// Of the header and the index.
std::uint64_t head_size_for(std::string_view encoded_contents, const Contents& contents);
std::string encode_index(std::string encoded_contents, const Contents& contents,
                         std::span<const ChunkRecord> chunks);
std::string header_for(std::string_view index);

/// Also true of a file named as a pack that has lost its start.
bool is_pack_file(const InputFile& file, std::string_view head);
/// From whichever copy is sound.
Index read_index(const InputFile& file);
/// False if one of them is damaged or cut off.
bool has_both_indexes(const InputFile& file, const Index& index);

}  // namespace ckpt::packs
