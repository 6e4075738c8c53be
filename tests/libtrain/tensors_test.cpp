#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "nn/ops.h"
#include "optim/updater.h"
#include "support.h"

namespace ckpt::train {
namespace {

using testing::ElementsAre;

at::Tensor leaf(const at::Tensor& values) { return values.detach().clone().requires_grad_(); }

double relative_error(const at::Tensor& found, const at::Tensor& expected) {
  return ((found.to(at::kFloat) - expected).norm() / expected.norm()).item<double>();
}

TEST(FusedLoss, MatchesThePlainFormulaForwardAndBackwardOverSeveralChunks) {
  const std::int64_t symbols = 9000;
  const std::int64_t tokens = 2 * loss_chunk_rows(symbols) + 7;
  const at::Tensor targets = at::randint(symbols, {tokens}, at::kLong);
  for (const double smoothing : {0.0, 0.1}) {
    const at::Tensor features = leaf(at::randn({tokens, 8}));
    const at::Tensor weight = leaf(at::randn({symbols, 8}));
    const TokenLoss fused = projected_cross_entropy(features, weight, {}, targets, smoothing);
    (3 * fused.loss).backward();

    const at::Tensor plain_features = leaf(features);
    const at::Tensor plain_weight = leaf(weight);
    const at::Tensor log_probs = at::linear(plain_features, plain_weight).log_softmax(1);
    const at::Tensor nll = -log_probs.gather(1, targets.unsqueeze(1)).sum();
    const double share = smoothing / (symbols - 1);
    const at::Tensor loss = (1 - smoothing - share) * nll - share * log_probs.sum();
    (3 * loss).backward();

    EXPECT_LT(relative_error(fused.loss, loss), 1e-5);
    EXPECT_LT(relative_error(fused.nll, nll), 1e-5);
    EXPECT_LT(relative_error(features.grad(), plain_features.grad()), 1e-5);
    EXPECT_LT(relative_error(weight.grad(), plain_weight.grad()), 1e-5);
  }
}

TEST(HalfPrecisionLinear, MatchesFp32ForwardAndBackward) {
  std::vector<at::Tensor> half;
  std::vector<at::Tensor> full;
  for (const Shape& shape : {Shape{3, 5, 8}, Shape{6, 8}, Shape{6}}) {
    half.push_back(leaf(at::randn(shape).to(at::kHalf)));
    full.push_back(leaf(half.back().to(at::kFloat)));
  }
  const at::Tensor found = train::linear(half[0], half[1], half[2]);
  const at::Tensor expected = at::linear(full[0], full[1], full[2]);
  found.square().sum().backward();
  expected.square().sum().backward();

  EXPECT_EQ(found.scalar_type(), at::kHalf);
  EXPECT_LT(relative_error(found, expected), 2e-3);
  for (std::size_t index = 0; index < half.size(); ++index)
    EXPECT_LT(relative_error(half[index].grad(), full[index].grad()), 2e-3);
}

/// Two parameters of ones, with Adam and weight decay.
class Updates : public testing::Test {
 protected:
  OptimizerState start(at::ScalarType dtype) {
    store.bind(store.draw().to(dtype));
    store.enable_gradients();
    return {configure_optimizer(options), store};
  }

  Options options = options_with({"--optimizer", "adam", "--weight-decay", "0.1"}, configure_optimizer);
  ParameterStore store;
  const Parameter& used = store.add("used", {4}, {.scale = 1});
  const Parameter& idle = store.add("idle", {4}, {.scale = 1});
};

TEST_F(Updates, LeaveAParameterWithoutAGradientAlone) {
  OptimizerState state = start(at::kFloat);
  accumulate_gradients(used.value.sum(), state);
  EXPECT_EQ(apply_update(store, state, {.rate = 0.5, .sample_size = 4}), 0.5);
  EXPECT_THAT(state.steps, ElementsAre(1, 0));
  EXPECT_NEAR(used.value[0].item<double>(), 0.45, 1e-5);
  EXPECT_EQ(idle.value[0].item<double>(), 1);
  EXPECT_EQ(store.gradients().count_nonzero().item<int>(), 0);
}

TEST_F(Updates, TooSmallForHalfPrecisionAddUpInTheMasterWeights) {
  OptimizerState state = start(at::kHalf);
  state.master_weights = store.draw();
  for (int update = 0; update < 100; ++update) {
    accumulate_gradients(used.value.sum(), state);
    apply_update(store, state, {.rate = 1e-4});
  }
  EXPECT_NEAR(used.value[0].item<double>(), 0.989, 5e-4);
}

TEST_F(Updates, AreSkippedWhenFp16Overflows) {
  OptimizerState state = start(at::kHalf);
  state.scaler.emplace(LossScaleOptions{{options, "", ""}}, 1);
  accumulate_gradients(used.value.to(at::kFloat).sum() * 1000, state);
  EXPECT_EQ(apply_update(store, state, {.rate = 1}), std::nullopt);
  EXPECT_EQ(used.value[0].item<double>(), 1);
  EXPECT_EQ(state.scaler->scale(), 64);
}

}  // namespace
}  // namespace ckpt::train
