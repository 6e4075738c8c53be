// Runs every kernel on all that this machine has, against a twin in double precision.
// To add an operation, list a function that checks it at the end of one of the cpu_ or cuda_ files.

#include <hwy/targets.h>

#include <format>
#include <iostream>

#include "device.h"
#include "trial.h"

namespace ckpt::harness {
namespace {

/// Returns how many operations failed.
int try_all(Family family, std::string_view target, const Trial& fresh) {
  int failed = 0;
  for (const Operation* operation : Operation::all()) {
    if (operation->family != family) continue;
    Trial trial = fresh;
    operation->check(trial);
    const std::vector<std::string>& failures = trial.finish();
    std::cout << std::format("{:6} {:18} {:20} {:4} checks, within {:.2f} of the tolerance\n",
                             failures.empty() ? "ok" : "FAILED", target, operation->name, trial.checks(),
                             trial.worst());
    for (const std::string& failure : failures) std::cout << "         " << failure << '\n';
    failed += failures.empty() ? 0 : 1;
  }
  return failed;
}

int try_cuda(bool on_gpu) {
  int failed = 0;
  for (const auto& [dtype, name] :
       {std::pair{DType::fp32, "fp32"}, {DType::fp16, "fp16"}, {DType::bf16, "bf16"}})
    failed += try_all(Family::cuda, std::format("CUDA {} {}", name, on_gpu ? "on GPU" : "on host"),
                      Trial(dtype, on_gpu));
  return failed;
}

int run(bool needs_gpu) {
  const std::optional<std::string> gpu = find_gpu();
  if (needs_gpu && !gpu) throw std::runtime_error("there is no GPU, or this build has no CUDA");

  int failed = 0;
  // The lowest bit is the best instruction set. Each kernel takes the best of those left that it was built
  // for.
  for (std::int64_t left = hwy::SupportedTargets(); (left & HWY_STATIC_TARGET) != 0; left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left);
    failed += try_all(Family::cpu, std::format("up to {}", hwy::TargetName(left & -left)), Trial());
  }
  failed += try_cuda(false);
  if (gpu) failed += try_cuda(true);
  std::cout << std::format("{} failed. GPU: {}\n", failed, gpu.value_or("none"));
  return failed > 0 ? 1 : 0;
}

}  // namespace
}  // namespace ckpt::harness

int main(int count, char** arguments) try {
  const bool needs_gpu = count == 2 && std::string_view(arguments[1]) == "--require-gpu";
  if (count > 1 && !needs_gpu) throw std::runtime_error("usage: kernel_harness [--require-gpu]");
  return ckpt::harness::run(needs_gpu);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
