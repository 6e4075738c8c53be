#include "nn/recompute.h"

#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "nn/fused.h"

namespace ckpt::train {
namespace {

at::Generator generator_of(at::Device device) { return at::globalContext().defaultGenerator(device); }

struct SavedPass {
  Pass pass;
  RandomState random;
};

struct Recomputation : torch::autograd::Function<Recomputation> {
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, Pass pass) {
    context->save_for_backward(inputs.vec());
    remember(context, SavedPass{std::move(pass), RandomState(inputs.front().device())});
    return recall<SavedPass>(context).pass(inputs.vec());
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    variable_list inputs = context->get_saved_variables();
    for (at::Tensor& input : inputs) input = input.detach().requires_grad_(input.requires_grad());
    const auto& saved = recall<SavedPass>(context);
    const at::AutoGradMode records_graph(true);
    torch::autograd::backward({saved.random.replay([&] { return saved.pass(inputs); })}, gradients, false);

    variable_list results;
    for (const at::Tensor& input : inputs) results.push_back(input.grad());
    results.emplace_back();
    return results;
  }
};

}  // namespace

RandomState::RandomState(at::Device device)
    : device_(device),
      of_cpu_(generator_of(at::kCPU).get_state()),
      of_device_(device.is_cpu() ? at::Tensor() : generator_of(device).get_state()) {}

void RandomState::install() const {
  generator_of(at::kCPU).set_state(of_cpu_);
  if (of_device_.defined()) generator_of(device_).set_state(of_device_);
}

at::Tensor RandomState::replay(const std::function<at::Tensor()>& pass) const {
  const auto restore = c10::make_scope_exit([present = RandomState(device_)] { present.install(); });
  install();
  return pass();
}

bool recomputes_layers(const OptionGroup& in) {
  return in.inheriting(Inheritance::never)
      .stored_in("")
      .flag("checkpoint-activations", "keep only each layer's input, and run it again in the backward pass");
}

at::Tensor recomputed(Pass pass, const std::vector<at::Tensor>& inputs) {
  // Without an input that needs a gradient, autograd would never come back for those of the parameters.
  if (!at::GradMode::is_enabled() || std::ranges::none_of(inputs, &at::Tensor::requires_grad))
    return pass(inputs);
  return Recomputation::apply(at::TensorList(inputs), std::move(pass));
}

}  // namespace ckpt::train
