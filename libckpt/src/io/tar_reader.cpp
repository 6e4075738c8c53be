#include "io/tar_reader.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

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

std::string_view text_field(std::string_view bytes, std::size_t offset, std::size_t size) {
  const std::string_view field = bytes.substr(offset, size);
  return field.substr(0, field.find('\0'));
}

/// What pax's and GNU's extra headers say of the next entry, in place of its own header.
struct TarOverrides {
  std::optional<std::int64_t> size;
  std::optional<std::string> name;
  std::optional<std::string> link;
  bool is_sparse = false;

  /// Each record is its length, a space, `KEY=VALUE` and a line feed.
  void add_pax_records(std::string_view records) {
    while (!records.empty() && records.front() != '\0') {
      const std::size_t space = records.find(' ');
      const auto length = static_cast<std::uint64_t>(parse_integer(records.substr(0, space)).value_or(0));
      if (space == records.npos || length < space + 2 || length > records.size())
        throw Error("damaged tar: a pax header is malformed");
      const std::string_view setting = records.substr(space + 1, length - space - 2);
      if (setting.starts_with("size=")) size = parse_integer(setting.substr(5));
      if (setting.starts_with("path=")) name = setting.substr(5);
      if (setting.starts_with("linkpath=")) link = setting.substr(9);
      is_sparse = is_sparse || setting.starts_with("GNU.sparse.");
      records.remove_prefix(length);
    }
  }
};

std::string name_in_tar_header(std::string_view header) {
  // GNU's headers, whose magic ends in a space, have other fields there.
  const std::string prefix(header[262] == '\0' ? text_field(header, 345, 155) : "");
  return (prefix.empty() ? "" : prefix + '/') + std::string(text_field(header, 0, 100));
}

void follow_tar_links(const std::map<std::string, std::string>& links,
                      std::map<std::string, StoragePtr>& files) {
  constexpr int most_links = 8;
  for (auto [name, target] : links) {
    for (int count = 1; count < most_links && links.contains(target); ++count) target = links.at(target);
    if (const auto found = files.find(target); found != files.end()) files[name] = found->second;
  }
}

}  // namespace

std::map<std::string, StoragePtr> read_tar(const StoragePtr& archive) {
  namespace fs = std::filesystem;
  constexpr std::uint64_t longest_extra_header = 1 << 20;
  constexpr std::size_t most_files = 200'000;
  std::map<std::string, StoragePtr> files;
  std::map<std::string, std::string> links;
  TarOverrides overrides;
  for (Cursor cursor(archive); files.size() <= most_files;) {
    if (cursor.remaining() < tar_block)
      throw Truncated(
          fmt::format("truncated after {} bytes: the end of the tar archive is missing", archive->size()));
    const std::string header = cursor.read_string(tar_block);
    if (header.find_first_not_of('\0') == header.npos) {
      follow_tar_links(links, files);
      return files;
    }
    if (!starts_like_tar(header))
      throw Error(fmt::format("damaged tar: no header at byte {}", cursor.position() - tar_block));
    const char type = header[156];
    const bool is_extra = type == 'x' || type == 'g' || type == 'L' || type == 'K';
    const TarOverrides given = is_extra ? TarOverrides() : std::exchange(overrides, {});
    const std::string name = fs::path(given.name.value_or(name_in_tar_header(header))).lexically_normal();
    const std::uint64_t size = given.size.value_or(size_field(std::string_view(header).substr(124, 12)));
    const std::uint64_t start = cursor.position();
    if (size > cursor.remaining()) {
      throw Truncated(fmt::format("truncated: {} of the {} bytes of its member {} are intact",
                                  cursor.remaining(), size, name));
    }
    if (type == 'S' || given.is_sparse)
      throw Error("it has a sparse member, which ckpt does not read", Hint{"unpack it with `tar -xf`"});
    if (is_extra && size > longest_extra_header)
      throw Error("damaged tar: a header is longer than the limit of 1 MiB");
    if (type == 'x') overrides.add_pax_records(cursor.read_string(size));
    if (type == 'L' || type == 'K')
      (type == 'L' ? overrides.name : overrides.link) = text_field(cursor.read_string(size), 0, size);
    if ((type == '0' || type == '\0' || type == '7') && !name.ends_with('/')) {
      files[name] = slice(archive, start, size);
      links.erase(name);
    }
    if (type == '1' || type == '2') {
      // A hard link names its target from the top, and a symbolic one from its own folder.
      const fs::path base = type == '1' ? fs::path() : fs::path(name).parent_path();
      links[name] =
          (base / given.link.value_or(std::string(text_field(header, 157, 100)))).lexically_normal();
      files[name] = nullptr;
    }
    cursor.seek(std::min(archive->size(), start + (size + tar_block - 1) / tar_block * tar_block));
  }
  throw Error("it holds more files than the limit of 200,000");
}

}  // namespace ckpt
