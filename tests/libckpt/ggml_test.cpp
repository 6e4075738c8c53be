#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <random>

#include "ggml/encoded.h"
#include "model/storages.h"
#include "support/bytes.h"

namespace ckpt {
namespace {

constexpr std::int64_t quantized_rows = 7;
constexpr std::int64_t quantized_columns = 768;

Tensor normal_matrix() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::normal_distribution<float> normal;
  std::string bytes;
  for (std::int64_t index = 0; index < quantized_rows * quantized_columns; ++index)
    append(bytes, normal(random));
  return make_tensor(DType::float32, {quantized_rows, quantized_columns}, make_storage(std::move(bytes)));
}

TEST(Ggml, BlocksDependOnNeitherTheInstructionSetNorTheReads) {
  const Tensor matrix = normal_matrix();
  std::vector<float> uneven(quantized_columns);
  for (std::size_t column = 0; column < uneven.size(); ++column)
    uneven[column] = static_cast<float>(column % 11);

  for (const char* name : {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"}) {
    for (const std::vector<float>& importance : {std::vector<float>(), uneven}) {
      const auto read_in_steps = [&](std::uint64_t step) {
        const auto meter = std::make_shared<ErrorMeter>(matrix.element_count());
        const StoragePtr blocks =
            ggml::encoded(matrix, *ggml::block_type_named(name), importance, meter, "matrix").tensor.storage;
        std::string bytes;
        while (bytes.size() < blocks->size()) {
          bytes += read_bytes(*blocks, bytes.size(), std::min(step, blocks->size() - bytes.size()));
        }
        EXPECT_EQ(meter->total().value().values, matrix.element_count());
        return bytes;
      };
      const std::string whole = read_in_steps(SIZE_MAX);
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        EXPECT_TRUE(read_in_steps(333) == whole) << name << " on " << hwy::TargetName(target);
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

}  // namespace
}  // namespace ckpt
