// What a GPU runs, on the CPU: the CUDA kernels' autograd nodes over their host form, and packed attention.

#include <ATen/Context.h>
#include <ATen/ops/randint.h>

#include "nn/attend.h"
#include "nn/backend.h"
#include "nn/layers.h"
#include "nn/loss.h"
#include "optim/updater.h"
#include "packed_attention_stand_in.h"
#include "support.h"
#include "twins.h"

namespace ckpt::train {
namespace {

/// With the same keys for dropout each time.
Operation on_backend(Backend backend, const Operation& operation) {
  return [=](const Tensors& inputs) {
    const ForcedBackend forced(backend);
    at::manual_seed(1);
    return operation(inputs);
  };
}

void expect_as_on(Backend judge, const Operation& operation, const Tensors& inputs) {
  expect_twins(on_backend(Backend::cuda, operation), on_backend(judge, operation), inputs);
}

Tensors block_inputs() {
  return {at::randn({2, 19, 11}),  at::randn({300, 11}) / 3, at::randn({300}),
          at::randn({2, 19, 300}), at::randn({300}),         at::randn({300})};
}

TEST(CudaLinear, MatchesItsTwinWithEachActivationAndTerm) {
  for (const std::string& name : activation_names()) {
    for (int terms = 0; terms < 8; ++terms) {
      SCOPED_TRACE(name + ", terms " + std::to_string(terms));
      const Operation block = [&](const Tensors& x) {
        Epilogue epilogue{activation_named(name), 0, terms & 1 ? x[3] : at::Tensor()};
        if (terms & 2) epilogue.norm = {x[4], x[5]};
        // Every input gets a gradient, whether the projection takes it or not.
        return train::linear(x[0], x[1], terms & 4 ? x[2] : at::Tensor(), epilogue) + x[2] + x[3] + x[4] +
               x[5];
      };
      expect_as_on(Backend::plain, block, block_inputs());
    }
  }
}

TEST(CudaLinear, DropsWhatTheCpuDrops) {
  const Operation blocks = [](const Tensors& x) {
    const at::Tensor hidden = train::linear(x[0], x[1], x[2], {Activation::relu, 0.2}) +
                              train::linear(x[0], x[1], x[2], {Activation::gelu, 0.3, x[3]});
    return train::linear(x[0], x[1], x[2], {Activation::linear, 0.4, hidden, NormWeights{x[4], x[5]}});
  };
  expect_as_on(Backend::vector, blocks, block_inputs());
}

TEST(CudaNorm, MatchesItsTwin) {
  expect_as_on(Backend::plain, [](const Tensors& x) { return train::layer_norm(x[0], {x[1], x[2]}); },
               {at::randn({2, 19, 300}), at::randn({300}), at::randn({300})});
}

TEST(CudaKernels, InHalfPrecisionGiveTheGradientsOfFp32) {
  const at::Tensor targets = at::randint(50, {38}, at::kLong);
  const Operation model = [&](const Tensors& x) {
    const at::Tensor hidden =
        train::linear(x[0], x[1], x[2], {Activation::linear, 0, x[3], NormWeights{x[4], x[5]}});
    return projected_cross_entropy(hidden.flatten(0, 1), x[6], x[7], targets, 0.1).loss / 100;
  };
  for (const auto& [dtype, tolerance] :
       {std::pair{at::kFloat, 1e-5}, {at::kHalf, 3e-3}, {at::kBFloat16, 3e-2}}) {
    Tensors inputs = block_inputs();
    inputs.insert(inputs.end(), {at::randn({50, 300}) / 20, at::randn({50})});
    Tensors narrow;
    for (at::Tensor& input : inputs) input = narrow.emplace_back(input.to(dtype)).to(at::kFloat);
    const Tensors expected = differentiate(model, inputs);
    for (const Backend backend : {Backend::plain, Backend::cuda}) {
      const ForcedBackend forced(backend);
      expect_close(differentiate(model, narrow), expected, tolerance);
    }
  }
}

TEST(CudaAdam, StepsAsItsTwinDoesWithAndWithoutMasterWeights) {
  for (const bool has_masters : {false, true}) {
    const auto train_on = [&](Backend backend) {
      const ForcedBackend forced(backend);
      at::manual_seed(1);
      Options options = options_with({"--optimizer", "adam", "--weight-decay", "0.1"}, configure_optimizer);
      ParameterStore store;
      const Parameter& odd = store.add("odd", {2053}, {Init::Kind::normal, 1});
      const Parameter& next = store.add("next", {5}, {Init::Kind::normal, 1});
      const at::Tensor drawn = store.draw();
      store.bind(drawn.to(at::kBFloat16));
      store.enable_gradients();
      OptimizerState state(configure_optimizer(options), store, {0, store.extent()});
      if (has_masters) state.master_weights = drawn;
      for (int update = 0; update < 2; ++update) {
        accumulate_gradients(odd.value.square().sum() + next.value.sum(), state);
        const auto norm = squared_norm(store.gradients()).sqrt().item<double>();
        apply_update(store, state, {.summed_norm = norm, .rate = 0.1, .sample_size = 4, .max_norm = 1});
      }
      return Tensors{store.weights().to(at::kFloat), drawn, state.moments[0], state.moments[1]};
    };
    expect_close(train_on(Backend::cuda), train_on(Backend::plain), 1e-3);
  }
}

class PackedAttention : public testing::TestWithParam<at::SDPBackend> {
 protected:
  PackedAttentionStandIn stand_in{GetParam()};
  std::vector<Span> queries{{0, 1}, {1, 20}, {21, 7}};
};

TEST_P(PackedAttention, MatchesThePaddedTwin) {
  const std::vector<Span> keys{{0, 9}, {9, 3}, {12, 16}};
  for (const SequencePairs& pairs : {SequencePairs{queries, keys}, SequencePairs{queries, queries, true}})
    expect_twins([&](const Tensors& x) { return attend_packed(x[0], {x[1], x[2]}, pairs, 3, 0).value(); },
                 [&](const Tensors& x) { return plain::attend(x[0], {x[1], x[2]}, pairs, 3, 0); },
                 {at::randn({28, 24}), at::randn({28, 24}), at::randn({28, 24})});
}

TEST_P(PackedAttention, SkipsTheKeysOfFinishedSentences) {
  const SequencePairs pairs{queries, {{2, 4}, {9, 3}, {12, 5}}};
  const at::Tensor rows = at::randn({28, 24});
  const KeyValues memory{at::randn({20, 24}), at::randn({20, 24})};
  expect_close({attend_packed(rows, memory, pairs, 3, 0).value()}, {plain::attend(rows, memory, pairs, 3, 0)},
               1e-5);
}

TEST_P(PackedAttention, LeavesToTheTwinWhatItsKernelCannotDo) {
  const at::Tensor rows = at::randn({28, 24});
  const SequencePairs pairs{queries, queries};
  EXPECT_FALSE(attend_packed(rows, {rows, rows}, pairs, 2, 0));
  EXPECT_EQ(attend_packed(rows, {rows, rows}, pairs, 3, 0.1).has_value(),
            GetParam() == at::SDPBackend::flash_attention);
}

INSTANTIATE_TEST_SUITE_P(, PackedAttention,
                         testing::Values(at::SDPBackend::flash_attention,
                                         at::SDPBackend::efficient_attention),
                         [](const auto& test) { return test.index == 0 ? "flash" : "efficient"; });

TEST(Parameters, StartAtMultiplesOf16BytesAfterAnOddBias) {
  ParameterStore store;
  store.add("bias", {5}, {.scale = 1});
  const Parameter& weight = store.add("weight", {3, 3}, {.scale = 1});
  store.bind(store.draw().to(at::kHalf));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(weight.value.data_ptr()) % 16, 0);
  EXPECT_EQ(store.size(), 14);
  EXPECT_EQ(store.weights().sum().item<float>(), 14);
}

}  // namespace
}  // namespace ckpt::train
