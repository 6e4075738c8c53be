#include "pack/index.h"
#include "pack/writer.h"
#include "support/chunks.h"
#include "support/parallel.h"

namespace ckpt::packs {
namespace {

struct Sample {
  std::size_t stream;
  std::uint64_t chunk;
  /// The bytes that it stands for.
  std::uint64_t weight;
};

/// One chunk at each `step` bytes of a part's streams, or with a step of 0, every chunk.
void add_samples(const Plan& plan, std::size_t part, std::uint64_t step, std::vector<Sample>& samples) {
  std::uint64_t passed = step / 2;
  for (std::size_t index = 0; index < plan.streams.size(); ++index) {
    const Stream& stream = plan.contents.streams[index];
    for (std::uint64_t chunk = 0; part_of(stream) == part && chunk < stream.chunk_count(); ++chunk) {
      passed += stream.size_of_chunk(chunk);
      if (passed < step) continue;
      samples.push_back({index, chunk, step == 0 ? stream.size_of_chunk(chunk) : step});
      passed -= step;
    }
  }
}

}  // namespace

Sizes estimate_sizes(const Plan& plan, Progress& progress) {
  constexpr std::uint64_t samples_per_part = 96;
  Sizes totals;
  for (const Stream& stream : plan.contents.streams) totals.of(stream) += stream.size();
  Sizes sizes{.index = 2 * head_size_for(encode_contents(plan.contents), plan.contents)};
  std::vector<Sample> samples;
  for (std::size_t part = 0; part < part_codes.size(); ++part) {
    const std::uint64_t step = totals.parts.at(part) / samples_per_part;
    add_samples(plan, part, step > coder::chunk_size ? step : 0, samples);
    sizes.is_estimate = sizes.is_estimate || step > coder::chunk_size;
  }
  progress.begin("sampling", samples.size() * coder::chunk_size);
  std::vector<std::uint64_t> packed(samples.size());
  parallel_for(samples.size(), [&](std::size_t index) {
    const auto [number, chunk, weight] = samples[index];
    const Stream& stream = plan.contents.streams[number];
    const Scratch scratch;
    const std::span<std::byte> values = scratch.bytes(stream.size_of_chunk(chunk));
    std::string stored;
    encode_range(stream.element, *plan.streams[number], plan.reference_of(stream), chunk * coder::chunk_size,
                 values, stored);
    packed[index] = (stored.size() + crc_size) * weight / values.size();
    progress.advance(coder::chunk_size);
  });
  for (std::size_t index = 0; index < samples.size(); ++index)
    sizes.of(plan.contents.streams[samples[index].stream]) += packed[index];
  return sizes;
}

}  // namespace ckpt::packs
