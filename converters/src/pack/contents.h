#pragma once

// What a pack holds, as its index says. docs/pack-format.md specifies it, and no released rule may change.

#include <optional>
#include <variant>
#include <vector>

#include "coder/chunk.h"
#include "pack/hashes.h"

namespace ckpt::packs {

using coder::Element;

inline constexpr std::uint64_t max_contents_bytes = 100'000'000;
inline constexpr std::size_t max_entries = 200'000;
inline constexpr std::size_t max_placements = 4'000'000;
inline constexpr std::size_t max_name_bytes = 4096;
inline constexpr std::size_t max_base_locations = 4;
inline constexpr std::uint64_t max_unpacked_bytes = std::uint64_t{1} << 48;
/// How many streams can lie behind one, each the reference of the last.
inline constexpr int max_depth = 16;

struct EarlierStream {
  std::size_t stream = 0;
};

struct BaseRange {
  std::size_t file = 0;
  std::uint64_t offset = 0;
  Element element = Element::bytes;
  std::uint64_t count = 0;
};

/// The values of one tensor, or all the other bytes of one file. It is stored as chunks.
struct Stream {
  Element element = Element::bytes;
  std::uint64_t count = 0;
  std::variant<std::monostate, EarlierStream, BaseRange> reference;

  std::uint64_t size() const { return count * coder::width_of(element); }
  std::uint64_t chunk_count() const { return (size() + coder::chunk_size - 1) / coder::chunk_size; }
  std::size_t size_of_chunk(std::uint64_t chunk) const {
    return std::min<std::uint64_t>(coder::chunk_size, size() - chunk * coder::chunk_size);
  }
};

/// Where a stream lies in a file.
struct Placement {
  std::uint64_t offset = 0;
  /// How many of the bytes before it are in no placement.
  std::uint64_t rest_before = 0;
  std::size_t stream = 0;
  std::size_t label = 0;
};

struct Entry {
  enum class Kind : std::uint8_t { file, folder, link };

  std::string name;
  Kind kind = Kind::file;
  /// The entry that a link leads to.
  std::size_t target = 0;

  std::uint32_t mode = 0;
  /// In seconds since 1970.
  std::uint64_t modified = 0;
  std::uint64_t size = 0;
  Hash hash{};
  std::vector<Placement> placements;
  /// The bytes around the placements, and a second copy, since without them no tensor can be found.
  std::optional<std::size_t> rest;
  std::optional<std::size_t> spare;

  bool is_file() const { return kind == Kind::file; }
};

struct BaseFile {
  std::string name;
  std::uint64_t size = 0;
  Hash hash{};
  std::uint32_t fingerprint = 0;
};

struct Base {
  std::string name;
  /// Where it was: absolute, from the pack's folder, or from the home folder with `~/`.
  std::vector<std::string> locations;
  std::vector<BaseFile> files;
};

struct Contents {
  /// The file that stands for the pack. Empty if the folder does.
  std::string main;
  Base base;
  /// The paths of the tensors, for messages.
  std::vector<std::string> labels;
  std::vector<Stream> streams;
  std::vector<Entry> entries;

  bool is_one_file() const { return !main.empty() && entries.size() == 1; }
  std::uint64_t unpacked_bytes() const;
};

/// All but the entries' hashes, which are known last.
std::string serialize(const Contents& contents);
/// Throws unless it keeps every rule and limit, and its streams have at most `most_chunks`.
Contents parse_contents(Bytes bytes, std::uint64_t most_chunks);

}  // namespace ckpt::packs
