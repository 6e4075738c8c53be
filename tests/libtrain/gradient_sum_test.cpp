#include "distributed/gradient_sum.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>

#include "nn/layers.h"
#include "nn/recompute.h"
#include "support.h"

namespace ckpt::train {
namespace {

/// Stands for one of two ranks, and keeps what it was given to sum, as it was at that moment.
class Recorder : public Group {
 public:
  Recorder() : Group({.ranks = 2}) {}
  void start_sum(const at::Tensor& tensor) override { sent.push_back(tensor.clone()); }

  std::vector<at::Tensor> sent;
};

/// Three layers, of a bucket each.
class Buckets : public testing::Test {
 protected:
  Buckets() {
    for (const char* name : {"0", "1", "2"}) layers.emplace_back(Scope(store) / name, 4, 4);
    store.bind(store.draw());
    store.enable_gradients();
    sum.emplace(store, group, store.weights().nbytes() / layers.size());
  }

  /// Returns how many buckets had left when the backward pass came to `watched`.
  std::size_t sent_before(const at::Tensor& watched, const at::Tensor& output) {
    std::size_t count = 0;
    watched.register_hook([&](const at::Tensor&) { count = group.sent.size(); });
    const at::Tensor loss = output.square().sum();
    sum->overlap_with(loss);
    loss.backward();
    sum->finish();

    EXPECT_EQ(group.sent.size(), layers.size());
    const std::vector<at::Tensor> finished = store.gradients().chunk(std::ssize(layers));
    for (std::size_t index = 0; index < group.sent.size(); ++index)
      EXPECT_TRUE(group.sent[index].equal(finished[layers.size() - 1 - index])) << index;
    return count;
  }

  ParameterStore store;
  std::vector<Linear> layers;
  Recorder group;
  std::optional<GradientSum> sum;
  at::Tensor input = at::ones({2, 4});
};

TEST_F(Buckets, LeaveDuringTheLastBackwardPassOnly) {
  layers[2](layers[1](layers[0](input))).sum().backward();
  EXPECT_TRUE(group.sent.empty());
  const at::Tensor hidden = layers[0](input);
  EXPECT_EQ(sent_before(hidden, layers[2](layers[1](hidden))), 2);
}

TEST_F(Buckets, DoNotWaitForALayerThatWasLeftOut) {
  const at::Tensor hidden = layers[0](input);
  EXPECT_EQ(sent_before(hidden, layers[1](hidden)), 2);
}

TEST_F(Buckets, WaitForEveryUseOfATiedWeight) {
  const at::Tensor hidden = layers[1](layers[0](input));
  EXPECT_EQ(sent_before(hidden, layers[2](layers[1](hidden))), 1);
}

TEST_F(Buckets, WaitForRecomputedLayers) {
  const at::Tensor hidden = layers[1](layers[0](input));
  const Pass pass = [this](const std::vector<at::Tensor>& inputs) { return layers[2](inputs.front()); };
  EXPECT_EQ(sent_before(hidden, recomputed(pass, {recomputed(pass, {hidden})})), 0);
}

TEST_F(Buckets, RefuseAGradientThatComesTooLate) {
  sum->overlap_with(layers[0](input).sum());
  EXPECT_THROW(layers[2](input).sum().backward(), std::logic_error);
}

}  // namespace
}  // namespace ckpt::train
