#include "io/tar_reader.h"

#include <fmt/format.h>

#include <optional>

#include "ckpt/error.h"
#include "io/cursor.h"
#include "model/storages.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::uint64_t tar_block = 512;

std::uint64_t size_field(std::string_view field) {
  std::uint64_t size = 0;
  if ((field[0] & 0x80) != 0) {  // GNU's binary form, for 8 GiB and up
    for (const char byte : field.substr(1)) size = checked_add(checked_multiply(size, 256), byte & 0xFF);
    return size;
  }
  for (const char digit : field) {
    if (digit >= '0' && digit <= '7') size = size * 8 + (digit - '0');
  }
  return size;
}

/// The size among the records of a pax header, which overrides that of the next entry.
std::optional<std::int64_t> pax_size(std::string_view records) {
  for (const std::string_view record : split(records, "\n")) {
    const std::string_view setting = record.substr(record.find(' ') + 1);
    if (setting.starts_with("size=")) return parse_integer(setting.substr(5));
  }
  return std::nullopt;
}

}  // namespace

std::map<std::string, StoragePtr> read_tar(const StoragePtr& archive) {
  std::map<std::string, StoragePtr> files;
  std::optional<std::int64_t> extended_size;
  for (Cursor cursor(archive); cursor.remaining() > 0;) {
    const std::string header = cursor.read_string(tar_block);
    if (header[0] == '\0') break;
    if (!starts_like_tar(header))
      throw Error(fmt::format("damaged tar: no header at byte {}", cursor.position() - tar_block));
    const std::string name = header.substr(0, std::min<std::size_t>(header.find('\0'), 100));
    const std::uint64_t size = extended_size.value_or(size_field(std::string_view(header).substr(124, 12)));
    const std::uint64_t start = cursor.position();
    if (size > cursor.remaining()) {
      throw Truncated(fmt::format("truncated: {} of the {} bytes of its member {} are intact",
                                  cursor.remaining(), size, name));
    }
    const char type = header[156];
    extended_size = type == 'x' ? pax_size(cursor.read_string(size)) : std::nullopt;
    if (type == '0' || type == '\0') files[name] = slice(archive, start, size);
    cursor.seek(std::min(archive->size(), start + (size + tar_block - 1) / tar_block * tar_block));
  }
  return files;
}

}  // namespace ckpt
