#include <hwy/highway.h>

#include <map>
#include <random>

#include "converters/formats.h"
#include "converters/pack.h"
#include "converters/recover.h"
#include "converters/verify.h"
#include "support/bytes.h"
#include "support/testing.h"

namespace ckpt::testing {
namespace {

/// A failure must repeat.
std::mt19937_64 seeded(unsigned seed) { return std::mt19937_64(seed); }

using Tensors = std::map<std::string, Tensor>;

/// The bits of a dtype's exponent, and its mantissa below them. Any integer is taken for a float of its
/// width.
std::pair<int, int> fields_of(DType dtype) {
  if (dtype == DType::bfloat16) return {8, 7};
  const std::size_t width = component_size(dtype);
  return width == 8   ? std::pair(11, 52)
         : width == 4 ? std::pair(8, 23)
         : width == 2 ? std::pair(5, 10)
                      : std::pair(4, 3);
}

/// Like weights, with one in `rarity` a NaN with a payload, an infinity, a subnormal or a zero, of either
/// sign.
Tensor weights_with_specials(DType dtype, std::int64_t count, std::uint64_t rarity, std::mt19937_64& random) {
  const auto [exponent_bits, mantissa_bits] = fields_of(dtype);
  const std::uint64_t all_ones = (std::uint64_t{1} << exponent_bits) - 1;
  const std::size_t width = component_size(dtype);
  std::string bytes(count * size_of(dtype), '\0');
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    const std::uint64_t draw = random();
    std::uint64_t exponent = all_ones / 2 - std::countr_zero(draw | 64);
    std::uint64_t mantissa = random() >> (64 - mantissa_bits);
    if ((draw >> 16) % rarity == 0) {
      exponent = (draw >> 8 & 1) * all_ones;
      mantissa *= draw >> 9 & 1;
    }
    const std::uint64_t bits = ((draw >> 10 & 1) << exponent_bits | exponent) << mantissa_bits | mantissa;
    std::memcpy(&bytes[at], &bits, width);
  }
  return make_tensor(dtype, {count}, make_storage(std::move(bytes)));
}

/// Moves most elements by a few steps, and some by any distance at all.
Tensor nudged(const Tensor& tensor, std::mt19937_64& random) {
  std::string bytes = bytes_of(tensor);
  const std::size_t width = component_size(tensor.dtype);
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], width);
    const std::uint64_t draw = random();
    bits += draw % 32 == 0 ? random() >> (draw >> 8) % 64 : (draw >> 8) % 5 - 2;
    std::memcpy(&bytes[at], &bits, width);
  }
  return make_tensor(tensor.dtype, tensor.shape, make_storage(std::move(bytes)));
}

fs::path write_tensors(const Tensors& tensors, const fs::path& path) {
  Dict root;
  for (const auto& [name, tensor] : tensors) root.set(name, tensor);
  save(Rewrite{in_memory(root)}, path, {.overwrite = true});
  return path;
}

PackPart part_named(const PackReport& report, std::string_view code) {
  const auto found = std::ranges::find(report.parts, code, &PackPart::code);
  return found == report.parts.end() ? PackPart() : *found;
}

PackReport round_trip(const fs::path& input, const fs::path& base = {}) {
  const fs::path packed = input.string() + ".ckpack";
  const fs::path back = input.string() + ".back";
  PackReport report = pack(input, packed, {.base = base, .overwrite = true});
  unpack(packed, back, {.overwrite = true});
  EXPECT_TRUE(contents(back) == contents(input));
  EXPECT_EQ(report.output_bytes, fs::file_size(packed));
  return report;
}

Tensors every_dtype(std::mt19937_64& random) {
  Tensors tensors;
  for (int number = 0; number <= static_cast<int>(DType::bits1x8); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!is_quantized(dtype))
      tensors[std::string(name_of(dtype))] =
          weights_with_specials(dtype, 3000 + static_cast<std::int64_t>(random() % 3000), 20, random);
  }
  return tensors;
}

Tensors all_nudged(Tensors tensors, std::mt19937_64& random) {
  for (auto& [name, tensor] : tensors) tensor = nudged(tensor, random);
  return tensors;
}

TEST(Packs, EveryDtypeReturnsWithItsSpecialValues) {
  const TempFolder folder;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    std::mt19937_64 random(seed);
    const Tensors tensors = every_dtype(random);
    const fs::path base = write_tensors(tensors, folder / "base.pt");
    const PackReport alone = round_trip(base);
    EXPECT_EQ(part_named(alone, "alone").tensors, tensors.size());
    const PackReport against =
        round_trip(write_tensors(all_nudged(tensors, random), folder / "tuned.pt"), base);
    EXPECT_EQ(part_named(against, "base").tensors, tensors.size());
    EXPECT_LT(against.output_bytes, alone.output_bytes / 2);
  }
}

TEST(Packs, FloatsAreCodedAgainstABaseOfAnyOtherFloat) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(1);
  Tensors base;
  Tensors tuned;
  for (const DType from : {DType::float32, DType::float16, DType::bfloat16}) {
    for (const DType to : {DType::float32, DType::float16, DType::bfloat16}) {
      const std::string name = std::string(name_of(from)) + '.' + std::string(name_of(to));
      base[name] = weights_with_specials(from, 5001, 50, random);
      tuned["model." + name] = nudged(cast(base[name], to), random);
    }
  }
  const PackReport report =
      round_trip(write_tensors(tuned, folder / "tuned.safetensors"), write_tensors(base, folder / "base.pt"));
  EXPECT_EQ(part_named(report, "base").tensors, 9);
}

TEST(Packs, WidenedAndRepeatedTensorsCostNothing) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(2);
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensor narrow = weights_with_specials(dtype, 100'000, std::uint64_t{1} << 40, random);
    const Tensor wide = cast(narrow, DType::float32);
    const PackReport plain = round_trip(write_tensors({{"a", narrow}}, folder / "narrow.pt"));
    const PackReport twice =
        round_trip(write_tensors({{"a", wide}, {"b", cast(narrow, DType::float32)}}, folder / "wide.pt"));
    EXPECT_EQ(part_named(twice, "alone").output_bytes, part_named(plain, "alone").output_bytes);
    EXPECT_EQ(part_named(twice, "repeated").input_bytes, wide.byte_count());
  }
}

TEST(Packs, EveryInstructionSetWritesAndReadsTheSameBytes) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(3);
  const Tensors tensors = every_dtype(random);
  const fs::path base = write_tensors(tensors, folder / "base.pt");
  Tensors tuned = all_nudged(tensors, random);
  tuned["float32"] =
      cast(weights_with_specials(DType::float16, 4000, std::uint64_t{1} << 40, random), DType::float32);
  tuned["bfloat16"] = nudged(cast(tensors.at("bfloat16"), DType::float16), random);
  tuned["new.float32"] = weights_with_specials(DType::float32, 4001, 20, random);
  tuned["new.bfloat16"] = weights_with_specials(DType::bfloat16, 4001, 20, random);
  const fs::path input = write_tensors(tuned, folder / "tuned.pt");
  round_trip(input, base);
  const std::string expected = contents(folder / "tuned.pt.ckpack");
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    round_trip(input, base);
    EXPECT_TRUE(contents(folder / "tuned.pt.ckpack") == expected) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Packs, AnyRangeOfALongTensorIsReadInPlace) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(4);
  const Tensor wide = weights_with_specials(DType::float32, 300'001, 1000, random);
  // It has grown past its base, and each of its chunks goes with two of the base's.
  const Tensor tuned =
      make_tensor(DType::bfloat16, {600'000},
                  concatenate({values_of(nudged(cast(wide, DType::bfloat16), random)), zeros(599'998)}));
  round_trip(write_tensors({{"w", tuned}}, folder / "tuned.pt"),
             write_tensors({{"w", wide}}, folder / "base.pt"));
  const Tensor packed = *open_checkpoint(folder / "tuned.pt.ckpack").root["w"].tensor();
  const std::string expected = bytes_of(tuned);
  for (int round = 0; round < 30; ++round) {
    const std::uint64_t offset = random() % expected.size();
    const std::uint64_t size = random() % (expected.size() - offset);
    ASSERT_TRUE(read_bytes(*packed.storage, offset, size) == expected.substr(offset, size))
        << offset << " " << size;
  }
}

TEST(Packs, ARunIsStoredAsChainsOfBoundedLength) {
  const TempFolder folder;
  fs::create_directory(folder / "run");
  std::mt19937_64 random = seeded(5);
  Tensors tensors = {{"w", weights_with_specials(DType::float32, 5000, 1000, random)}};
  std::vector<std::string> saved;
  for (int step = 1; step <= 18; ++step) {
    tensors = all_nudged(tensors, random);
    saved.push_back(bytes_of(tensors.at("w")));
    write_tensors(tensors, folder / ("run/checkpoint" + std::to_string(step) + ".pt"));
  }
  const PackReport report = pack(folder / "run", folder / "run.ckpack");
  EXPECT_EQ(part_named(report, "alone").tensors, 3);
  EXPECT_EQ(part_named(report, "earlier").tensors, 15);
  for (int step = 1; step <= 18; ++step) {
    const Checkpoint inside =
        open_checkpoint(folder / ("run.ckpack/checkpoint" + std::to_string(step) + ".pt"));
    EXPECT_TRUE(bytes_of(*inside.root["w"].tensor()) == saved[step - 1]) << step;
  }
}

TEST(Packs, DamageAnywhereIsFoundAndCostsAtMostOneTensor) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(6);
  Tensors tensors;
  for (const char* name : {"a", "b", "c"})
    tensors[name] = weights_with_specials(DType::bfloat16, 1500, 1000, random);
  const fs::path input = write_tensors(tensors, folder / "model.safetensors");
  pack(input, folder / "sound.ckpack");
  const std::string sound = contents(folder / "sound.ckpack");
  std::set<std::string> ever_lost;
  for (std::size_t at = 0; at < sound.size(); at += at < 400 || at + 400 > sound.size() ? 7 : 293) {
    std::string bytes = sound;
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
    const fs::path path = put(folder / "damaged.ckpack", bytes);
    const Verification verdict = verify(path);
    ASSERT_EQ(verdict.faults.size(), 1) << at;
    ASSERT_EQ(verdict.faults[0].code, "checksum") << at;
    const Recovery recovery = recover_checkpoint(path);
    ASSERT_EQ(recovery.lost, verdict.faults[0].paths) << at;
    ASSERT_LE(recovery.lost.size(), 1) << at;
    for (const auto& [name, tensor] : tensors) {
      const Value kept = recovery.rewrite.checkpoint.root[name];
      ASSERT_TRUE(recovery.lost == std::vector{name} || bytes_of(*kept.tensor()) == bytes_of(tensor)) << at;
    }
    if (recovery.lost.empty()) continue;
    ever_lost.insert(recovery.lost[0]);
    EXPECT_TRUE(
        mentions(error_of([&] { unpack(path, folder / "out"); }), "this is lost: " + recovery.lost[0]));
    EXPECT_FALSE(fs::exists(folder / "out"));
  }
  EXPECT_EQ(ever_lost.size(), 3);
}

TEST(Packs, ACutPackKeepsTheTensorsBeforeTheCut) {
  const TempFolder folder;
  std::mt19937_64 random = seeded(7);
  Tensors tensors;
  for (const char* name : {"a", "b", "c"})
    tensors[name] = weights_with_specials(DType::float32, 5000, 1000, random);
  pack(write_tensors(tensors, folder / "model.pt"), folder / "whole.ckpack");
  const std::string whole = contents(folder / "whole.ckpack");
  const fs::path cut = put(folder / "cut.ckpack", whole.substr(0, whole.size() / 2));
  EXPECT_THROW(open_checkpoint(cut), Truncated);
  EXPECT_EQ(verify(cut).faults.at(0).code, "truncated");
  EXPECT_EQ(recover_checkpoint(cut).lost, (std::vector<std::string>{"b", "c"}));
  EXPECT_THROW(unpack(put(cut, whole.substr(0, 40)), folder / "out"), Truncated);
}

}  // namespace
}  // namespace ckpt::testing
