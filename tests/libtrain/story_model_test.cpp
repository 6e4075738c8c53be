#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv_tbc.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/randn_like.h>

#include "models/fconv/convolution.h"
#include "models/fconv/timeline.h"
#include "options/expression.h"
#include "support.h"

namespace ckpt::train::fconv {
namespace {

using Tensors = std::vector<at::Tensor>;

const std::vector<Span> sequences{{0, 23}, {23, 1}, {24, 0}, {24, 10}, {34, 2}};
constexpr std::int64_t token_count = 36;

/// The result of `function` on copies of `inputs`, and then their gradients for the same random direction.
template <typename Function>
Tensors result_and_gradients(Tensors inputs, const at::Tensor& direction, Function function) {
  for (at::Tensor& input : inputs) input = input.clone().requires_grad_();
  Tensors results{function(inputs)};
  results.front().backward(direction);
  for (const at::Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

void expect_close(const Tensors& found, const Tensors& expected) {
  for (std::size_t index = 0; index < expected.size(); ++index)
    EXPECT_LT(((found[index] - expected[index]).norm() / expected[index].norm()).item<double>(), 1e-5)
        << index;
}

TEST(StoryConvolution, BothWaysMatchLibTorchForwardAndBackward) {
  for (const auto& [taps, lookback] : {std::pair{4, 3}, {4, 1}, {3, 2}, {3, 1}, {5, 2}, {6, 5}}) {
    const Tensors inputs{at::randn({token_count, 7}), at::randn({taps, 7, 6}), at::randn({6})};
    const at::Tensor direction = at::randn({token_count, 6});
    const Tensors expected = result_and_gradients(inputs, direction, [&](const Tensors& in) {
      Tensors rows;
      for (const Span& sequence : sequences) {
        const at::Tensor row = in[0].narrow(0, sequence.first, sequence.count);
        const at::Tensor padded = at::constant_pad_nd(row, {0, 0, lookback, taps - 1 - lookback});
        if (row.size(0) > 0) rows.push_back(at::conv_tbc(padded.unsqueeze(1), in[1], in[2]).squeeze(1));
      }
      return at::cat(rows);
    });
    for (const auto way : {convolve_plainly, convolve_in_tiles}) {
      const auto run = [&](const Tensors& in) { return way(in[0], in[1], in[2], {sequences, lookback}); };
      expect_close(result_and_gradients(inputs, direction, run), expected);
    }
  }
}

/// One head of one token at a time, with the key and value of zeros as a last row.
at::Tensor attend_plainly(const Tensors& in, std::int64_t heads, std::int64_t stride) {
  Tensors results;
  for (const auto& [first, length] : sequences) {
    for (std::int64_t token = first; token < first + length; ++token) {
      for (std::int64_t head = 0; head < heads; ++head) {
        const auto past = [&](const at::Tensor& all) {
          return at::constant_pad_nd(all.chunk(heads, 1)[head].slice(0, first, token, stride), {0, 0, 0, 1});
        };
        const at::Tensor query = in[0][token].chunk(heads)[head];
        results.push_back((past(in[1]).mv(query) / std::sqrt(query.size(0))).softmax(0).matmul(past(in[2])));
      }
    }
  }
  return at::cat(results).view_as(in[0]);
}

TEST(StoryAttention, MatchesThePlainFormulaForwardAndBackward) {
  for (const auto& [heads, stride] : {std::pair{1, 1}, {3, 1}, {1, 2}, {2, 5}}) {
    const Tensors inputs{at::randn({token_count, 6}), at::randn({token_count, 6}),
                         at::randn({token_count, 6})};
    const at::Tensor direction = at::randn_like(inputs[0]);
    WholeRows rows(sequences);
    const auto in_strands = [&](const Tensors& in) {
      return rows.attend_to_past(in[0], {rows.every(stride, in[1]), rows.every(stride, in[2])}, heads,
                                 stride);
    };
    const auto plainly = [&](const Tensors& in) { return attend_plainly(in, heads, stride); };
    expect_close(result_and_gradients(inputs, direction, in_strands),
                 result_and_gradients(inputs, direction, plainly));
  }
}

TEST(LayerExpression, MeansWhatItDoesInPython) {
  EXPECT_EQ(repr(evaluate("[(16, 3)] * 2 + 1*[(2 * (8 + 8),4,),]")), "[(16, 3), (16, 3), (32, 4)]");
  EXPECT_EQ(repr(evaluate(" ([True] + [False]) * 2 + [True] * 0 ")), "[True, False, True, False]");
  EXPECT_EQ(repr(evaluate("((8, 3),) * 2")), repr(evaluate("(8, 3), (8, 3)")));
  EXPECT_EQ(repr(evaluate("[] * 1000000000")), "[]");
}

TEST(LayerExpression, RefusesAnythingElseAndHugeResults) {
  const std::vector<std::pair<std::string, std::string>> causes{
      {"", "expected a count"},
      {"open('file')", "expected a count, True, False, [ or ( at character 1"},
      {"[1] * -1", "expected a count"},
      {"[(8, 3)", "expected a comma or ]"},
      {"[1] [2]", "expected +, * or the end at character 5"},
      {"[1] + (2,)", "+ needs"},
      {"[1] * [2]", "* needs"},
      {"[1] * 1000 * 1000000000", "over 1,000 items"},
      {"[1] * 1000 + [1]", "over 1,000 items"},
      {"1000000000 * 1000000000 * 1000000000", "too large"},
      {std::string(100'000, '['), "nested too deeply"}};
  for (const auto& [text, cause] : causes)
    EXPECT_THAT(error_of([&] { evaluate(text); }), testing::HasSubstr(cause));
}

}  // namespace
}  // namespace ckpt::train::fconv
