#include <ATen/TensorOperators.h>

#include "optim/updater.h"
#include "support.h"

namespace ckpt::train {
namespace {

using testing::ElementsAre;

/// Two parameters of ones, with Adam and weight decay.
class Updates : public testing::Test {
 protected:
  OptimizerState start(at::ScalarType dtype) {
    store.bind(store.draw().to(dtype));
    store.enable_gradients();
    return {configure_optimizer(options), store, {0, store.extent()}};
  }

  std::optional<double> update(OptimizerState& state, UpdateSettings settings) {
    settings.summed_norm = squared_norm(store.gradients()).sqrt().item<double>();
    return apply_update(store, state, settings);
  }

  Options options = options_with({"--optimizer", "adam", "--weight-decay", "0.1"}, configure_optimizer);
  ParameterStore store;
  const Parameter& used = store.add("used", {4}, {.scale = 1});
  const Parameter& idle = store.add("idle", {4}, {.scale = 1});
};

TEST_F(Updates, LeaveAParameterWithoutAGradientAlone) {
  OptimizerState state = start(at::kFloat);
  accumulate_gradients(used.value.sum(), state);
  EXPECT_EQ(update(state, {.rate = 0.5, .sample_size = 4}), 0.5);
  EXPECT_THAT(state.steps, ElementsAre(1, 0));
  EXPECT_NEAR(used.value[0].item<double>(), 0.45, 1e-5);
  EXPECT_EQ(idle.value[0].item<double>(), 1);
  EXPECT_EQ(store.gradients().count_nonzero().item<int>(), 0);
}

TEST_F(Updates, TooSmallForHalfPrecisionAddUpInTheMasterWeights) {
  OptimizerState state = start(at::kHalf);
  state.master_weights = store.draw();
  for (int count = 0; count < 100; ++count) {
    accumulate_gradients(used.value.sum(), state);
    update(state, {.rate = 1e-4});
  }
  EXPECT_NEAR(used.value[0].item<double>(), 0.989, 5e-4);
}

TEST_F(Updates, AreSkippedWhenFp16Overflows) {
  OptimizerState state = start(at::kHalf);
  state.scaler.emplace(LossScaleOptions{{options, "", ""}}, 1);
  accumulate_gradients(used.value.to(at::kFloat).sum() * 1000, state);
  EXPECT_EQ(update(state, {.rate = 1}), std::nullopt);
  EXPECT_EQ(used.value[0].item<double>(), 1);
  EXPECT_EQ(state.scaler->scale(), 64);
}

}  // namespace
}  // namespace ckpt::train
