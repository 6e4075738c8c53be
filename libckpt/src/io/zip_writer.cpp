#include "io/zip_writer.h"

#include <algorithm>

#include "io/payloads.h"
#include "io/zip_format.h"
#include "support/bytes.h"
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

std::string local_header(const ZipMember& member, std::uint64_t offset, std::uint32_t checksum) {
  std::string extra = zip64_field({member.bytes->size(), member.bytes->size()});
  const std::uint64_t unpadded = offset + zip::local_header_size + member.name.size() + extra.size() + 4;
  const std::uint64_t padding = (alignment - unpadded % alignment) % alignment;
  append(extra, padding_field);
  append_short(extra, padding);
  extra.append(padding, 'Z');

  std::string header;
  append(header, zip::local_signature);
  append_common_fields(header, member, checksum, extra);
  return header + member.name + extra;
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

/// The central directory and the end records, for a directory that starts at `start`.
std::string directory(const std::vector<ZipMember>& members, const std::vector<std::uint64_t>& offsets,
                      const std::vector<std::uint32_t>& checksums, std::uint64_t start) {
  std::string out;
  for (std::size_t index = 0; index < members.size(); ++index) {
    append_central_header(out, members[index], offsets[index], checksums[index]);
  }
  const std::uint64_t count = members.size();
  const std::uint64_t size = out.size();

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
  std::vector<std::uint64_t> offsets;
  std::vector<Payload> payloads;
  std::uint64_t end = 0;
  for (const ZipMember& member : members) {
    if (member.name.size() > 0xFFFF)
      throw Error(path, "a name is longer than the 65,535 bytes that zip allows");
    offsets.push_back(end);
    payloads.push_back({checked_add(end, local_header(member, end, 0).size()), member.bytes});
    end = checked_add(payloads.back().offset, member.bytes->size());
  }
  const std::uint64_t size =
      end + directory(members, offsets, std::vector<std::uint32_t>(members.size()), end).size();
  if (options.dry_run) return size;

  OutputFile file(path, options.overwrite, options.replaced_stamp);
  file.reserve(size);
  const std::vector<std::uint32_t> checksums = write_payloads(file, payloads, progress);
  for (std::size_t index = 0; index < members.size(); ++index) {
    file.write(offsets[index], local_header(members[index], offsets[index], checksums[index]));
  }
  file.write(end, directory(members, offsets, checksums, end));
  progress.begin("syncing", 0);
  file.commit();
  return size;
}

}  // namespace ckpt
