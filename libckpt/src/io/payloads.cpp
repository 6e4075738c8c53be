#include "io/payloads.h"

#include "support/chunks.h"
#include "support/crc32.h"
#include "support/parallel.h"

namespace ckpt {

std::vector<std::uint32_t> write_payloads(const OutputFile& file, std::span<const Payload> payloads,
                                          Progress& progress) {
  std::vector<Chunk> chunks;
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < payloads.size(); ++index) {
    add_chunks(chunks, index, payloads[index].bytes->size());
    total += payloads[index].bytes->size();
  }

  progress.begin("writing", total);
  std::vector<Crc32> chunk_checksums(chunks.size());
  parallel_for(chunks.size(), [&](std::size_t index) {
    const Chunk& chunk = chunks[index];
    const Payload& payload = payloads[chunk.item];
    const Scratch scratch;
    for_each_block(chunk.first, chunk.count, Scratch::capacity, [&](std::uint64_t first, std::size_t count) {
      payload.bytes->read(first, scratch.bytes(count));
      chunk_checksums[index].add(scratch.bytes(count));
      file.write(payload.offset + first, scratch.bytes(count));
      progress.advance(count);
    });
    if (chunk.count >= block_bytes) file.start_flush(payload.offset + chunk.first, chunk.count);
  });
  parallel_for(payloads.size(), [&](std::size_t index) {
    payloads[index].bytes->verify();
    progress.advance(0);
  });

  std::vector<std::uint32_t> checksums(payloads.size());
  for (std::size_t index = 0; index < chunks.size(); ++index) {
    Crc32 joined{checksums[chunks[index].item]};
    joined.add(chunk_checksums[index]);
    checksums[chunks[index].item] = joined.value;
  }
  return checksums;
}

}  // namespace ckpt
