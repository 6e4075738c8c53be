#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/cursor.h"
#include "io/input_folder.h"
#include "support/flat_map.h"

namespace ckpt {

class Inflater;

struct ZipEntry {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t checksum = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  ///< of the data
  /// Not 0 in a distant file, where the local header is read with the data: `offset` is then the header's,
  /// and this is where the next entry starts.
  std::uint64_t room_end = 0;
};

inline bool starts_like_zip(std::string_view head) {
  return head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06");
}

/// The entries that the central directory lists, checked against the file. Null if the directory is missing.
std::optional<std::vector<ZipEntry>> read_zip_directory(const InputFilePtr& file);

/// The same, throwing Truncated if it is missing.
std::vector<ZipEntry> read_whole_zip_directory(const InputFilePtr& file);

/// The name of the first entry, from a file's first bytes. Empty if they start no zip.
std::string_view first_zip_name(std::string_view head);

/// Reads a local header and stops at its data. Null if there is none at the cursor.
std::optional<ZipEntry> read_local_header(Cursor& cursor);

/// Opens the entries of a zip file by name.
class ZipArchive {
 public:
  ZipArchive(InputFilePtr file, std::vector<ZipEntry> entries, const ReadOptions& options);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;

  const std::vector<ZipEntry>& entries() const { return entries_; }
  /// Null if there is no such entry.
  const ZipEntry* find(std::string_view name) const;
  StoragePtr open(const ZipEntry& entry) const;
  InputFolderPtr as_folder() const;

 private:
  InputFilePtr file_;
  std::vector<ZipEntry> entries_;
  FlatMap<std::string_view, const ZipEntry*> by_name_;
  std::shared_ptr<Inflater> inflater_;
  bool verify_checksums_;
};

}  // namespace ckpt
