#include "io/zip_writer.h"

#include <algorithm>
#include <utility>

#include "io/payloads.h"
#include "io/zip_format.h"
#include "support/bytes.h"
#include "support/chunks.h"
#include "support/limits.h"

namespace ckpt {
namespace {

constexpr std::uint64_t alignment = 64;
constexpr std::uint16_t zip64_version = 45;
constexpr std::uint16_t first_date = (1 << 5) | 1;  // 1 January 1980
constexpr std::uint16_t padding_field = 0x4246;     // "FB", as PyTorch names it

std::uint32_t saturated(std::uint64_t number) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(number, zip::see_zip64));
}

void append_short(std::string& out, std::uint64_t number) {
  append(out, static_cast<std::uint16_t>(std::min<std::uint64_t>(number, 0xFFFF)));
}

std::string zip64_field(std::initializer_list<std::uint64_t> numbers) {
  std::string large;
  for (const std::uint64_t number : numbers) {
    if (number >= zip::see_zip64) append(large, number);
  }
  if (large.empty()) return large;
  std::string field;
  append(field, zip::zip64_field);
  append_short(field, large.size());
  return field + large;
}

void append_common_fields(std::string& out, const ZipMember& member, std::uint32_t checksum,
                          std::string_view extra) {
  append(out, zip64_version);
  append(out, zip::utf8_flag);
  append(out, zip::stored);
  append_short(out, 0);
  append(out, first_date);
  append(out, checksum);
  append(out, saturated(member.bytes->size()));
  append(out, saturated(member.bytes->size()));
  append_short(out, member.name.size());
  append_short(out, extra.size());
}

/// The extra field of a local header at `offset`, which aligns the data.
std::string local_extra(const ZipMember& member, std::uint64_t offset) {
  std::string extra = zip64_field({member.bytes->size(), member.bytes->size()});
  const std::uint64_t unpadded = offset + zip::local_header_size + member.name.size() + extra.size() + 4;
  const std::uint64_t padding = (alignment - unpadded % alignment) % alignment;
  append(extra, padding_field);
  append_short(extra, padding);
  extra.append(padding, 'Z');
  return extra;
}

std::string local_header(const ZipMember& member, std::uint64_t offset, std::uint32_t checksum) {
  const std::string extra = local_extra(member, offset);
  std::string header;
  header.reserve(zip::local_header_size + member.name.size() + extra.size());
  append(header, zip::local_signature);
  append_common_fields(header, member, checksum, extra);
  header.append(member.name).append(extra);
  return header;
}

void append_central_header(std::string& out, const ZipMember& member, std::uint64_t offset,
                           std::uint32_t checksum) {
  const std::string extra = zip64_field({member.bytes->size(), member.bytes->size(), offset});
  append(out, zip::central_signature);
  append(out, zip64_version);
  append_common_fields(out, member, checksum, extra);
  out.append(10, '\0');  // comment length, disk and attributes
  append(out, saturated(offset));
  out.append(member.name).append(extra);
}

/// What follows a central directory of `size` bytes at `start`.
std::string end_records(std::uint64_t count, std::uint64_t start, std::uint64_t size) {
  std::string out;
  append(out, zip::end64_signature);
  append(out, std::uint64_t{44});
  append(out, zip64_version);
  append(out, zip64_version);
  out.append(8, '\0');
  for (const std::uint64_t number : {count, count, size, start}) append(out, number);

  append(out, zip::locator64_signature);
  append(out, std::uint32_t{0});
  append(out, start + size);
  append(out, std::uint32_t{1});

  append(out, zip::end_signature);
  out.append(4, '\0');
  append_short(out, count);
  append_short(out, count);
  append(out, saturated(size));
  append(out, saturated(start));
  append_short(out, 0);
  return out;
}

}  // namespace

std::uint64_t write_zip(const std::vector<ZipMember>& members, const std::filesystem::path& path,
                        const WriteOptions& options, Progress& progress) {
  std::vector<Payload> payloads;
  payloads.reserve(members.size());
  const auto header_offset = [&](std::size_t index) {
    return index == 0 ? 0 : checked_add(payloads[index - 1].offset, payloads[index - 1].bytes->size());
  };
  std::uint64_t directory_size = 0;
  for (const ZipMember& member : members) {
    if (member.name.size() > 0xFFFF)
      throw Error(path, "a name is longer than the 65,535 bytes that zip allows");
    const std::uint64_t offset = header_offset(payloads.size());
    const std::uint64_t size = member.bytes->size();
    payloads.push_back(
        {offset + zip::local_header_size + member.name.size() + local_extra(member, offset).size(),
         member.bytes});
    directory_size +=
        zip::central_header_size + member.name.size() + zip64_field({size, size, offset}).size();
  }
  std::uint64_t written = header_offset(payloads.size());
  const std::string ending = end_records(members.size(), written, directory_size);
  const std::uint64_t size = checked_add(written, directory_size + ending.size());
  if (options.dry_run) return size;

  OutputFile file(path, options.overwrite, options.replaced_stamp);
  file.reserve(size);
  const std::vector<std::uint32_t> checksums =
      write_payloads(file, payloads, progress, [&](std::size_t index, std::uint32_t checksum) {
        return local_header(members[index], header_offset(index), checksum);
      });
  std::string directory;
  for (std::size_t index = 0; index < members.size(); ++index) {
    append_central_header(directory, members[index], header_offset(index), checksums[index]);
    if (directory.size() < block_bytes) continue;
    file.write(std::exchange(written, written + directory.size()), directory);
    directory.clear();
  }
  file.write(written, directory + ending);
  progress.begin_sync();
  file.commit();
  return size;
}

}  // namespace ckpt
