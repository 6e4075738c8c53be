#include "io/zip_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "io/checked_storage.h"
#include "io/distant.h"
#include "io/inflate.h"
#include "io/read_ahead.h"
#include "io/zip_format.h"
#include "model/storages.h"
#include "support/bytes.h"
#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

[[noreturn]] void damaged(std::string_view what, std::uint64_t offset) {
  throw Error(fmt::format("damaged zip: {} at byte {}; copy or download the file again", what, offset));
}

struct Directory {
  std::uint64_t count;
  std::uint64_t offset;
};

std::optional<Directory> find_directory(const InputFilePtr& file) {
  const std::uint64_t tail_size = std::min<std::uint64_t>(file->size(), zip::end_record_size + 0xFFFF);
  const std::uint64_t tail_start = file->size() - tail_size;
  const std::string tail = peek(*file, tail_start, tail_size);
  // A comment follows the end record, and tensor data may hold the signature by chance.
  for (std::size_t at = tail.size();
       at > 0 && (at = tail.rfind("PK\x05\x06", at - 1)) != std::string::npos;) {
    if (at + zip::end_record_size > tail.size()) continue;
    const std::uint64_t end_record = tail_start + at;
    if (end_record >= zip::locator64_size) {
      Cursor cursor(file, end_record - zip::locator64_size);
      if (cursor.read<std::uint32_t>() == zip::locator64_signature) {
        cursor.skip(4);
        cursor.seek(cursor.read<std::uint64_t>());
        if (cursor.read<std::uint32_t>() != zip::end64_signature) damaged("no ZIP64 end record", end_record);
        cursor.skip(28);
        const auto count = cursor.read<std::uint64_t>();
        cursor.skip(8);
        return Directory{count, cursor.read<std::uint64_t>()};
      }
    }
    const std::uint64_t size = load<std::uint32_t>(&tail[at + 12]);
    const std::uint64_t offset = load<std::uint32_t>(&tail[at + 16]);
    if (offset + size == end_record) return Directory{load<std::uint16_t>(&tail[at + 10]), offset};
  }
  return std::nullopt;
}

/// Reads the fields that local and central headers share, from the flags to the sizes.
ZipEntry read_common_fields(Cursor& cursor) {
  ZipEntry entry;
  entry.flags = cursor.read<std::uint16_t>();
  entry.method = cursor.read<std::uint16_t>();
  cursor.skip(4);
  entry.checksum = cursor.read<std::uint32_t>();
  entry.stored_size = cursor.read<std::uint32_t>();
  entry.size = cursor.read<std::uint32_t>();
  return entry;
}

void apply_zip64_field(std::string_view extra, ZipEntry& entry) {
  while (extra.size() >= 4) {
    std::string_view field = extra.substr(4, load<std::uint16_t>(&extra[2]));
    const bool is_zip64 = load<std::uint16_t>(extra.data()) == zip::zip64_field;
    extra.remove_prefix(4 + field.size());
    for (std::uint64_t* number : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (!is_zip64 || *number != zip::see_zip64 || field.size() < 8) continue;
      *number = load<std::uint64_t>(field.data());
      field.remove_prefix(8);
    }
  }
}

/// The entry's offset is still that of its local header.
ZipEntry read_central_header(Cursor& cursor) {
  if (cursor.read<std::uint32_t>() != zip::central_signature)
    damaged("no directory entry", cursor.position() - 4);
  cursor.skip(4);
  ZipEntry entry = read_common_fields(cursor);
  const auto name_length = cursor.read<std::uint16_t>();
  const auto extra_length = cursor.read<std::uint16_t>();
  const auto comment_length = cursor.read<std::uint16_t>();
  cursor.skip(8);
  entry.offset = cursor.read<std::uint32_t>();
  entry.name = cursor.read_string(name_length);
  apply_zip64_field(cursor.read_string(extra_length), entry);
  cursor.skip(comment_length);
  return entry;
}

/// Where the data of `entry` starts, whose offset is that of its local header.
std::uint64_t data_offset(Cursor& cursor, const ZipEntry& entry) {
  cursor.seek(entry.offset);
  const std::optional<ZipEntry> local = read_local_header(cursor);
  if (!local || local->name != entry.name) damaged("no header of " + entry.name, entry.offset);
  return local->offset;
}

StoragePtr entry_bytes(const InputFilePtr& file, const std::shared_ptr<Inflater>& inflater,
                       const ZipEntry& entry) {
  if (entry.room_end == 0) {
    return entry.method == zip::stored ? slice(file, entry.offset, entry.size)
                                       : inflater->open(entry.offset, entry.stored_size, entry.size);
  }
  return opened_on_need(entry.size, entry.stored_size, [file, inflater, entry] {
    return blaming(file->path(), [&] {
      Cursor cursor(file);
      ZipEntry located = entry;
      located.offset = data_offset(cursor, entry);
      if (checked_add(located.offset, entry.stored_size) > std::exchange(located.room_end, 0))
        damaged("overlapping entries", entry.offset);
      return entry_bytes(file, inflater, located);
    });
  });
}

}  // namespace

std::optional<ZipEntry> read_local_header(Cursor& cursor) {
  if (cursor.read<std::uint32_t>() != zip::local_signature) return std::nullopt;
  cursor.skip(2);
  ZipEntry entry = read_common_fields(cursor);
  const auto name_length = cursor.read<std::uint16_t>();
  const auto extra_length = cursor.read<std::uint16_t>();
  entry.name = cursor.read_string(name_length);
  apply_zip64_field(cursor.read_string(extra_length), entry);
  entry.offset = cursor.position();
  return entry;
}

std::optional<std::vector<ZipEntry>> read_zip_directory(const InputFilePtr& file) {
  const std::optional<Directory> directory = find_directory(file);
  if (!directory) return std::nullopt;
  std::vector<ZipEntry> entries;
  Cursor cursor(file, directory->offset);
  entries.reserve(std::min(
      {directory->count, cursor.remaining() / zip::local_header_size, std::uint64_t{max_tensor_names}}));
  for (std::uint64_t index = 0; index < directory->count; ++index)
    entries.push_back(read_central_header(cursor));

  if (!std::ranges::is_sorted(entries, {}, &ZipEntry::offset))
    std::ranges::stable_sort(entries, {}, &ZipEntry::offset);
  std::uint64_t previous_end = 0;
  const bool reads_headers = !is_distant(*file);
  for (ZipEntry& entry : entries) {
    if (entry.offset < previous_end) damaged("overlapping entries", entry.offset);
    if (reads_headers) {
      entry.offset = data_offset(cursor, entry);
    } else {
      entry.room_end = &entry == &entries.back() ? directory->offset : std::next(&entry)->offset;
    }
    previous_end =
        checked_add(checked_add(entry.offset, reads_headers ? 0 : zip::local_header_size), entry.stored_size);
    if (previous_end > directory->offset) damaged(entry.name + " runs into the directory", entry.offset);
  }
  return entries;
}

std::vector<ZipEntry> read_whole_zip_directory(const InputFilePtr& file) {
  if (auto entries = read_zip_directory(file)) return std::move(*entries);
  throw Truncated(fmt::format(
      "truncated after {} bytes: the zip directory at its end is missing; copy it again", file->size()));
}

std::string_view first_zip_name(std::string_view head) {
  if (head.size() < zip::local_header_size || load<std::uint32_t>(head.data()) != zip::local_signature)
    return "";
  return head.substr(zip::local_header_size, load<std::uint16_t>(&head[zip::local_header_size - 4]));
}

ZipArchive::ZipArchive(InputFilePtr file, std::vector<ZipEntry> entries, const ReadOptions& options)
    : file_(std::move(file)),
      entries_(std::move(entries)),
      inflater_(std::make_shared<Inflater>(file_)),
      verify_checksums_(options.verify_checksums) {
  by_name_.reserve(entries_.size());
  for (const ZipEntry& entry : entries_) {
    if (!by_name_.try_emplace(entry.name, &entry).second)
      damaged("a second entry named " + entry.name, entry.offset);
  }
}

const ZipEntry* ZipArchive::find(std::string_view name) const {
  const auto* found = by_name_.find(name);
  return found ? *found : nullptr;
}

InputFolderPtr ZipArchive::as_folder() const {
  std::map<std::string, StoragePtr> files;
  for (const ZipEntry& entry : entries_) {
    if (!entry.name.ends_with('/')) files.emplace(entry.name, open(entry));
  }
  return folder_of_files(file_->path(), std::move(files));
}

StoragePtr ZipArchive::open(const ZipEntry& entry) const {
  if ((entry.flags & zip::encrypted_flag) != 0)
    throw Error(entry.name + " is encrypted; unzip the archive first");
  if (entry.method != zip::stored && entry.method != zip::deflated) {
    throw Error(fmt::format("{} uses zip compression method {}; zip it again with deflate or with none",
                            entry.name, entry.method));
  }
  if (entry.method == zip::stored && entry.size != entry.stored_size)
    damaged("two sizes of " + entry.name, entry.offset);
  if (entry.method == zip::stored && entry.size <= largest_small_entry && entry.checksum != 0 &&
      entry.room_end == 0)
    return small_with_checksum(file_, entry.offset, entry.size, entry.checksum, verify_checksums_);
  StoragePtr bytes = entry_bytes(file_, inflater_, entry);
  // PyTorch can be told to skip checksums, and then writes 0.
  if (entry.checksum == 0) return bytes;
  return with_checksum(std::move(bytes), entry.checksum, verify_checksums_, file_, entry.name);
}

}  // namespace ckpt
