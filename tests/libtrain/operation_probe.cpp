// Takes the arguments of `ckpt train`, and prints the operations of its last update, each with its count.
//
// It counts the operators that pass below autograd, except those that only view or allocate, and the launches
// of our kernels. With CKPT_KERNELS set, a CPU makes the calls that a GPU would.

#include <ATen/record_function.h>

#include <iostream>
#include <map>

#include "nn/cuda_ops.h"
#include "packed_attention_stand_in.h"
#include "train/commands.h"

namespace ckpt::train {
namespace {

/// It lies below autograd, and LibTorch leaves it free.
constexpr c10::DispatchKey counting_key = c10::DispatchKey::Fake;

std::map<std::string, int> counts;

bool does_work(const c10::FunctionSchema& schema) {
  const c10::AliasInfo* const alias =
      schema.returns().empty() ? nullptr : schema.returns().front().alias_info();
  const std::string& name = schema.name();
  return (!alias || alias->isWrite()) && name.find("empty") == std::string::npos &&
         name != "aten::_unsafe_view" && name != "aten::_fused_sdp_choice";
}

void count_operator(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (does_work(op.schema())) ++counts[op.schema().name()];
  const c10::impl::ExcludeDispatchKeyGuard not_its_parts(counting_key);
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, counting_key), stack);
}

std::unique_ptr<at::ObserverContext> count_launch(const at::RecordFunction& scope) {
  if (std::string_view(scope.name()) == cuda::launch_label) ++counts[scope.name()];
  return nullptr;
}

struct UpdateCounter : Host {
  void on_event(const Event& event) override {
    if (event.kind == "update") last_update = std::exchange(counts, {});
  }

  std::map<std::string, int> last_update;
};

void print_operations(std::vector<std::string> arguments) {
  const PackedAttentionStandIn stand_in(at::SDPBackend::flash_attention);
  torch::Library library(torch::Library::IMPL, "_", counting_key, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&count_operator>());
  const c10::impl::IncludeDispatchKeyGuard counting(counting_key);
  at::addThreadLocalCallback(at::RecordFunctionCallback(count_launch).scopes({at::RecordScope::USER_SCOPE}));

  arguments.insert(arguments.end(), {"--cpu", "--log-interval", "1"});
  UpdateCounter host;
  run_command("train", arguments, host);
  for (const auto& [name, count] : host.last_update) std::cout << name << ' ' << count << '\n';
}

}  // namespace
}  // namespace ckpt::train

int main(int count, char** arguments) try {
  ckpt::train::print_operations({arguments + 1, arguments + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
