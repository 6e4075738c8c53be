// Each operation that has a kernel, against the same made of LibTorch's operations.

#include "twins.h"

#include <ATen/Context.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <map>

#include "nn/attend.h"
#include "nn/loss.h"
#include "nn/ops.h"
#include "nn/product.h"
#include "nn/recompute.h"
#include "optim/rules.h"
#include "search/best_tokens.h"

namespace ckpt::train {
namespace {

TEST(Product, MatchesLibTorchForEveryLayoutAndRaggedEdges) {
  const auto matrix = [](std::int64_t rows, std::int64_t columns, bool transposed) {
    return transposed ? at::randn({columns, rows}).t() : at::randn({rows, columns});
  };
  for (const auto& [rows, depth, columns] :
       {std::array{1, 1, 1}, {5, 3, 7}, {6, 256, 16}, {203, 515, 19}, {13, 30, 531}, {4, 0, 4}}) {
    for (int layout = 0; layout < 4; ++layout) {
      const at::Tensor left = matrix(rows, depth, layout & 1);
      const at::Tensor right = matrix(depth, columns, layout & 2);
      const at::Tensor frame = at::full({rows, columns + 1}, NAN);
      const at::Tensor product = frame.slice(1, 0, columns);
      multiply_by_kernel(product, left, right, Write::over);
      multiply_by_kernel(product, left, right, Write::adding);
      EXPECT_TRUE(product.allclose(2 * left.mm(right), 1e-4, 1e-3)) << rows << " rows, layout " << layout;
      EXPECT_TRUE(frame.select(1, columns).isnan().all().item<bool>());
    }
  }
}

TEST(Product, OfBf16HasSumsInFp32ByKernelAndByLibrary) {
  const at::Tensor left = at::randn({37, 70}).to(at::kBFloat16).slice(1, 1);
  const at::Tensor right = at::randn({45, 138}).to(at::kBFloat16).slice(1, 0, 138, 2).t();
  const at::Tensor exact = 2 * left.to(at::kFloat).mm(right.to(at::kFloat));
  // The library rounds each sum to bf16.
  for (const auto& [multiply, tolerance] :
       {std::pair{&multiply_by_kernel, 1e-4}, {&multiply_by_library, 1e-2}}) {
    const at::Tensor product = at::full({37, 45}, NAN);
    multiply(product, left, right, Write::over);
    multiply(product, left, right, Write::adding);
    EXPECT_TRUE(product.allclose(exact, tolerance, 1e-4));
  }
}

Tensors linear_inputs() {
  return {at::randn({2, 37, 19}), at::randn({45, 19}) / 4, at::randn({45}), at::randn({2, 37, 45})};
}

/// By its formula, since the trainer's paths share their choice of LibTorch's operation.
at::Tensor activated(const std::string& name, const at::Tensor& x) {
  const at::Tensor positive = x * x.gt(0);
  const at::Tensor cubic = std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
  const std::map<std::string, at::Tensor> formulas{{"linear", x},
                                                   {"relu", positive},
                                                   {"relu_squared", positive * positive},
                                                   {"gelu", x * (1 + (x / std::sqrt(2)).erf()) / 2},
                                                   {"gelu_accurate", x * (2 * cubic).sigmoid()},
                                                   {"gelu_fast", x * (2 * cubic).sigmoid()},
                                                   {"swish", x * x.sigmoid()},
                                                   {"tanh", 2 * (2 * x).sigmoid() - 1}};
  return formulas.at(name);
}

TEST(Linear, AndItsTwinMatchTheFormulaOfEachActivation) {
  for (const std::string& name : activation_names()) {
    SCOPED_TRACE(name);
    const Activation activation = activation_named(name);
    for (const auto linear : {&train::linear, &plain::linear}) {
      expect_twins([&](const Tensors& x) { return linear(x[0], x[1], x[2], {activation, 0, x[3]}); },
                   [&](const Tensors& x) { return activated(name, x[0].matmul(x[1].t()) + x[2]) + x[3]; },
                   linear_inputs());
      expect_twins([&](const Tensors& x) { return linear(x[0], x[1], {}, {activation}) + x[2] + x[3]; },
                   [&](const Tensors& x) { return activated(name, x[0].matmul(x[1].t())) + x[2] + x[3]; },
                   linear_inputs());
    }
  }
}

TEST(Linear, DropsTheSameElementsForwardAndBackward) {
  const Tensors inputs = linear_inputs();
  at::manual_seed(1);
  const at::Tensor mask = train::linear(inputs[0], inputs[1] * 0, at::ones({45}), {.dropout = 0.3});
  for (const Activation activation : {Activation::linear, Activation::relu, Activation::gelu}) {
    expect_twins(
        [&](const Tensors& x) {
          at::manual_seed(1);
          return train::linear(x[0], x[1], x[2], {activation, 0.3}) + x[3];
        },
        [&](const Tensors& x) { return plain::linear(x[0], x[1], x[2], {activation}) * mask + x[3]; },
        inputs);
  }
}

void expect_half_matches_fp32(const Operation& operation, const Tensors& inputs) {
  Tensors half;
  Tensors full;
  for (const at::Tensor& input : inputs)
    full.push_back(half.emplace_back(input.to(at::kHalf)).to(at::kFloat));
  expect_close(differentiate(operation, half), differentiate(operation, full), 2e-3);
}

TEST(Linear, InFp16MatchesFp32) {
  expect_half_matches_fp32(
      [](const Tensors& x) { return train::linear(x[0], x[1], x[2], {Activation::gelu, 0, x[3]}); },
      linear_inputs());
}

TEST(Dropout, DropsItsShareWithoutAPattern) {
  at::manual_seed(1);
  const auto draw = [] { return dropout(at::ones({512, 4096}), 0.25, Mode::training); };
  const at::Tensor first = draw();
  const auto mean = [](const at::Tensor& values) { return values.mean().item<double>(); };
  EXPECT_NEAR(mean(first.eq(0).to(at::kFloat)), 0.25, 0.002);
  EXPECT_NEAR(mean(first), 1, 0.002);
  for (const at::Tensor& other : {first.roll(1, 0), first.roll(1, 1), first.roll(16, 1), draw()})
    EXPECT_NEAR(mean(first * other), 1, 0.003);
}

TEST(Embedding, AddsTheGradientOfItsTwinInPlace) {
  const at::Tensor indices = at::randint(9, {50}, at::kLong);
  expect_twins([&](const Tensors& x) { return embed(x[0], indices, 1); },
               [&](const Tensors& x) { return at::embedding(x[0], indices, 1); }, {at::randn({9, 5})});
}

TEST(Attention, MatchesItsTwinOnSequencesOfUnequalLength) {
  const std::vector<Span> queries{{0, 1}, {1, 150}, {151, 17}};
  const std::vector<Span> keys{{0, 70}, {70, 3}, {73, 33}};
  for (const SequencePairs& pairs : {SequencePairs{queries, keys}, SequencePairs{queries, queries},
                                     SequencePairs{queries, queries, true}}) {
    const std::int64_t key_count = pairs.keys.back().first + pairs.keys.back().count;
    const auto with = [&](auto attend) -> Operation {
      return [=](const Tensors& x) { return attend(x[0], {x[1], x[2]}, pairs, 3, 0); };
    };
    for (const std::int64_t width : {15, 192})
      expect_twins(with(&attend), with(&plain::attend),
                   {at::randn({168, width}), at::randn({key_count, width}), at::randn({key_count, width})});
  }
}

TEST(Attention, DropsTheSameWeightsForwardAndBackward) {
  const std::int64_t length = 70;
  const Operation fused = [&](const Tensors& x) {
    at::manual_seed(1);
    return attend(x[0], {x[1], x[2]}, SequencePairs{{{0, length}}, {{0, length}}}, 1, 0.4);
  };
  // Even weights on the rows of an identity matrix show the mask.
  const at::Tensor zeros = at::zeros({length, length});
  const at::Tensor mask = fused({zeros, zeros, at::eye(length)}) * length;
  EXPECT_NEAR(mask.eq(0).to(at::kFloat).mean().item<double>(), 0.4, 0.03);
  expect_twins(
      fused,
      [&](const Tensors& x) { return ((x[0].mm(x[1].t()) / std::sqrt(length)).softmax(1) * mask).mm(x[2]); },
      {at::randn({length, length}), at::randn({length, length}), at::randn({length, length})});
}

TEST(Attention, MatchesItsTwinOnListsOfKeys) {
  const at::Tensor queries = at::randn({6, 42});
  const KeyValues memory{at::randn({30, 42}), at::randn({30, 42})};
  const KeyLists lists{at::randint(30, {6, 11}, at::kLong)};
  expect_close({attend(queries, memory, lists, 2, 0)}, {plain::attend(queries, memory, lists, 2, 0)}, 1e-5);
}

TEST(Loss, MatchesThePlainFormulaOverSeveralChunks) {
  const std::int64_t symbols = 33'001;
  const std::int64_t tokens = 2 * loss_chunk_rows(symbols, Backend::vector) + 7;
  const at::Tensor targets = at::randint(symbols, {tokens}, at::kLong);
  const double smoothing = 0.1;
  const double share = smoothing / (symbols - 1);
  expect_twins(
      [&](const Tensors& x) { return projected_cross_entropy(x[0], x[1], x[2], targets, smoothing).loss; },
      [&](const Tensors& x) {
        const at::Tensor log_probs = at::linear(x[0], x[1], x[2]).log_softmax(1, at::kDouble);
        return -(1 - smoothing - share) * log_probs.gather(1, targets.unsqueeze(1)).sum() -
               share * log_probs.sum();
      },
      {at::randn({tokens, 4}), at::randn({symbols, 4}), at::randn({symbols})});
}

TEST(Loss, InFp16MatchesFp32) {
  const at::Tensor targets = at::randint(50, {7}, at::kLong);
  expect_half_matches_fp32(
      [&](const Tensors& x) { return projected_cross_entropy(x[0], x[1], x[2], targets, 0.1).loss; },
      {at::randn({7, 4}), at::randn({50, 4}), at::randn({50})});
}

TEST(Loss, DifferentiatesLogitsAsItsTwinDoes) {
  const at::Tensor targets = at::randint(101, {9}, at::kLong);
  for (const double smoothing : {0.0, 0.1}) {
    const at::Tensor fused = 5 * at::randn({9, 101});
    const at::Tensor twin = fused.clone();
    expect_close({differentiate_logits(fused, targets, smoothing), fused},
                 {plain::differentiate_logits(twin, targets, smoothing), twin}, 1e-5);
  }
}

TEST(UpdateRules, MatchTheirTwins) {
  const at::Tensor start = at::randn({4, 40'003}).abs();
  const auto after = [&](auto rule, const auto& step) {
    const Tensors rows = start.clone().unbind();
    rule({.weights = rows[0], .gradient = rows[1], .gradient_factor = -0.3, .moments = {rows[2], rows[3]}},
         0.01, step);
    return Tensors{rows[0], rows[2], rows[3]};
  };
  const kernels::AdamStep adam{0.1F, 0.02F, 1e-6F, 0.5F};
  expect_close(after(&step_adam, adam), after(&plain::step_adam, adam), 1e-6);
  const kernels::NagStep nag{0.9F, 0.8F, 0.5F};
  expect_close(after(&step_nag, nag), after(&plain::step_nag, nag), 1e-6);
}

TEST(BestContinuations, MatchTheirTwin) {
  at::manual_seed(1);
  const at::Tensor logits = 4 * at::randn({12, 1003});
  const at::Tensor earlier = at::randn({12, 1});
  earlier[4].fill_(-HUGE_VAL);
  const at::Tensor normalizers = normalizers_of(logits);
  expect_close({normalizers}, {logits.logsumexp(1, true)}, 1e-6);
  const Continuations found = best_continuations(logits, normalizers, earlier, 3, 6);
  const Continuations expected = plain::best_continuations(logits, normalizers, earlier, 3, 6);
  EXPECT_TRUE(found.indices.equal(expected.indices));
  expect_close({found.scores}, {expected.scores}, 1e-6);
}

TEST(Recomputation, GivesTheSameGradientsAndLeavesTheGeneratorAlone) {
  const Operation layer = [](const Tensors& x) {
    return train::linear(x[0], x[1], x[2], {Activation::gelu, 0.5, x[3]});
  };
  const Tensors inputs = linear_inputs();
  const auto run = [&](const Operation& operation) {
    at::manual_seed(1);
    Tensors results = differentiate(operation, inputs);
    results.push_back(at::randn({3}));
    return results;
  };
  expect_close(run([&](const Tensors& x) { return recomputed(layer, x); }), run(layer), 1e-7);
}

}  // namespace
}  // namespace ckpt::train
