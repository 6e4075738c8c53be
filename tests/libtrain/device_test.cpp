// Operations on a real GPU, in each type, against the CPU's in fp32. Skipped where there is none.

#include <ATen/Context.h>
#include <ATen/ops/randint.h>

#include "nn/attend.h"
#include "nn/backend.h"
#include "nn/layers.h"
#include "nn/loss.h"
#include "twins.h"

namespace ckpt::train {
namespace {

class OnGpu : public testing::TestWithParam<at::ScalarType> {
 protected:
  void SetUp() override {
    if (!at::hasCUDA()) GTEST_SKIP() << "there is no GPU";
  }

  static double tolerance() {
    return GetParam() == at::kFloat ? 2e-5 : GetParam() == at::kHalf ? 4e-3 : 3e-2;
  }
  static at::Tensor on_gpu(const at::Tensor& tensor) { return tensor.to(at::kCUDA, GetParam()); }

  static void expect_as_on_cpu(const Operation& operation, const Tensors& inputs) {
    Tensors rounded, uploaded;
    for (const at::Tensor& input : inputs)
      rounded.push_back(uploaded.emplace_back(on_gpu(input)).to(at::kCPU, at::kFloat));
    for (const bool standing : {false, true}) {
      at::manual_seed(1);
      Tensors found = [&] {
        const ForcedBackend forced(Backend::cuda);
        return differentiate(operation, uploaded, standing);
      }();
      for (at::Tensor& tensor : found) tensor = tensor.cpu();
      at::manual_seed(1);
      expect_close(found, differentiate(operation, rounded, standing), tolerance());
    }
  }

  static Tensors heads_of(std::int64_t rows) {
    return {at::randn({rows, 128}), at::randn({rows, 128}), at::randn({rows, 128})};
  }

  std::vector<Span> queries{{0, 1}, {1, 150}, {151, 29}};
  std::vector<Span> keys{{0, 9}, {9, 33}, {42, 138}};
};

TEST_P(OnGpu, ABlockAndItsLossAreTheCpus) {
  const at::Tensor targets = at::randint(1001, {38}, at::kLong);
  const Operation model = [&](const Tensors& x) {
    const at::Tensor wide =
        train::linear(train::layer_norm(x[0], {x[4], x[5]}), x[1], x[2], {Activation::gelu, 0.1});
    const at::Tensor hidden =
        train::linear(wide, x[3], x[5], {Activation::linear, 0.3, x[0], NormWeights{x[4], x[5]}});
    return projected_cross_entropy(hidden, x[6], x[7], targets.to(hidden.device()), 0.1).loss / 100;
  };
  expect_as_on_cpu(
      model, {at::randn({38, 64}), at::randn({1040, 64}) / 8, at::randn({1040}), at::randn({64, 1040}) / 30,
              at::randn({64}), at::randn({64}), at::randn({1001, 64}) / 8, at::randn({1001})});
}

TEST_P(OnGpu, PackedAttentionIsTheCpus) {
  for (const auto& [seen, is_causal] : {std::pair{keys, false}, {queries, true}}) {
    const Operation attention = [&](const Tensors& x) {
      const SequencePairs pairs{queries, seen, is_causal};
      return x[0].is_cpu() ? attend(x[0], {x[1], x[2]}, pairs, 2, 0)
                           : attend_packed(x[0], {x[1], x[2]}, pairs, 2, 0).value();
    };
    expect_as_on_cpu(attention, heads_of(180));
  }
}

TEST_P(OnGpu, PackedAttentionSkipsTheKeysOfFinishedSentences) {
  const SequencePairs pairs{queries, {{2, 4}, {9, 30}, {50, 125}}};
  const Tensors x = heads_of(180);
  const at::Tensor found = attend_packed(on_gpu(x[0]), {on_gpu(x[1]), on_gpu(x[2])}, pairs, 2, 0).value();
  expect_close({found.cpu()}, {attend(x[0], {x[1], x[2]}, pairs, 2, 0)}, tolerance());
}

// The output is linear in the values, so this sum of products is the same on both sides if the masks are.
TEST_P(OnGpu, AttentionDropsTheSameWeightsForwardAndBackward) {
  const Tensors x = heads_of(180);
  const at::Tensor values = on_gpu(x[2]).requires_grad_();
  const at::Tensor output =
      attend(on_gpu(x[0]), {on_gpu(x[1]), values}, SequencePairs{queries, keys}, 2, 0.5);
  output.backward(output.detach());
  expect_close({(values.grad().to(at::kFloat) * values).sum()}, {output.to(at::kFloat).square().sum()},
               tolerance());
}

INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values(at::kFloat, at::kHalf, at::kBFloat16),
                         [](const auto& test) { return std::string(c10::toString(test.param)); });

}  // namespace
}  // namespace ckpt::train
