#include "training/divergence.h"

#include <ATen/ATen.h>

#include "support.h"

namespace ckpt::train {
namespace {

TEST(Divergence, ANanPlantedInAGradientIsTracedToItsLayer) {
  ParameterStore store;
  for (const char* name : {"first.weight", "second.weight", "third.weight"})
    store.add(name, {4, 4}, {Init::Kind::normal, 1});
  store.bind(store.draw());
  store.enable_gradients();
  const auto weight = [&](std::size_t index) { return store.parameters()[index].value; };
  const at::Tensor hidden = at::ones({2, 4}).mm(weight(0)).mm(weight(1));
  hidden.register_hook([](const at::Tensor& gradient) { return gradient * NAN; });
  const at::Tensor loss = hidden.mm(weight(2)).sum();
  loss.backward();

  const std::vector<Batch> batches{{.samples = {{.id = 17}, {.id = 4}}}};
  const Error error = explain_divergence(Diverged("the gradients are NaN"),
                                         {12, 2, 5, batches, loss.item<double>(), "start.pt"}, store);
  EXPECT_THAT(error.what(), testing::HasSubstr("update 12, on batch 5 of epoch 2 (samples 17"));
  EXPECT_THAT(error.what(), testing::HasSubstr("the gradient of second.weight"));
  EXPECT_FALSE(error.names_file());
}

}  // namespace
}  // namespace ckpt::train
