#include "coder/zstd_frames.h"
#include "converters/pack.h"
#include "converters/verify.h"
#include "pack/index.h"
#include "targets.h"

namespace ckpt::fuzz {
namespace {

/// A type, a count of up to 65,535 and a chunk. What decodes must also come back from being coded.
void chunk(std::string_view input) {
  coder::Fields fields(coder::bytes_of(input));
  const coder::Element element = coder::take_element(fields);
  const std::size_t size = std::max<std::size_t>(fields.fixed<std::uint16_t>(), 1) * width_of(element);
  std::vector<std::byte> reference(size);
  for (std::size_t at = 0; at < size; ++at) reference[at] = static_cast<std::byte>(at * at / 3);
  std::vector<std::byte> values(size);
  // A copy of its own size, so that a read past either end is seen.
  const std::vector<std::byte> stored(fields.rest().begin(), fields.rest().end());
  coder::decode_chunk(element, stored, reference, values);

  std::string coded;
  std::vector<std::byte> again(size);
  for (const coder::Bytes against : {coder::Bytes(reference), coder::Bytes()}) {
    coder::encode_chunk(element, values, against, coded);
    expect(coded.size() <= size + coder::chunk_overhead, "coding adds no more than its overhead");
    try {
      coder::decode_chunk(element, coder::bytes_of(coded), against, again);
    } catch (const Error& error) {
      expect(false, std::string("what was coded decodes: ") + error.what());
    }
    expect(again == values, "what was coded comes back");
  }
}

/// A fuzzer can forge neither checksums nor zstd, so this takes the contents, the rest of the index and the
/// chunks as they are, the first two with their sizes, and puts a pack around them.
std::string sealed(std::string_view input) {
  coder::Fields fields(coder::bytes_of(input));
  const coder::Bytes contents = fields.sized();
  std::string frame;
  coder::append_zstd(frame, contents, 1);
  std::string index;
  coder::append_varint(index, contents.size());
  coder::append_sized(index, coder::bytes_of(frame));
  coder::append_bytes(index, fields.sized());
  std::string pack = packs::header_for(index) + index;
  coder::append_bytes(pack, fields.rest());
  return pack + index + packs::header_for(index);
}

void whole_pack(std::string_view input) {
  const std::filesystem::path path =
      put("input.ckpack", input.starts_with(packs::magic) ? std::string(input) : sealed(input));
  // A base would be looked for outside the scratch folder, and a few bytes can stand for gigabytes.
  const packs::Contents contents = packs::read_index(*open_file(path)).contents;
  if (!contents.base.files.empty() || contents.unpacked_bytes() > 1 << 20) return;
  attempt([&] { verify(path); });
  const UnpackReport report = unpack(path, scratch_folder() / "out", {.skip_damaged = true});
  std::uint64_t written = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch_folder())) {
    if (entry.path() == path) continue;
    const std::filesystem::path real =
        weakly_canonical(entry.path()).lexically_relative(canonical(scratch_folder()));
    expect(*real.begin() == "out", "nothing is written, or leads, outside the output");
    if (!entry.is_symlink() && entry.is_regular_file()) written += entry.file_size();
  }
  expect(written == report.output_bytes, "the reported size is the written one");
  // Last, since it writes files of its own.
  exercise(open_pack(path, {}, {.verify_checksums = false}));
}

}  // namespace

std::vector<Target> pack_targets() { return {{"chunk", chunk}, {"pack", whole_pack}}; }

}  // namespace ckpt::fuzz
