#include "nn/backend.h"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

std::optional<Backend> backend_in_environment() {
  const char* const variable = std::getenv("CKPT_KERNELS");
  const std::string_view name = variable ? variable : "";
  if (name.empty()) return std::nullopt;
  if (name == "plain") return Backend::plain;
  if (name == "cuda") return Backend::cuda;
  throw Error("the variable CKPT_KERNELS must be plain, cuda or empty");
}

std::optional<Backend>& chosen_backend() {
  static std::optional<Backend> chosen = backend_in_environment();
  return chosen;
}

thread_local Backend planned_backend = Backend::vector;

}  // namespace

Backend backend_on(c10::Device device) {
  return chosen_backend().value_or(device.is_cpu() ? Backend::vector : Backend::plain);
}

ForcedBackend::ForcedBackend(Backend backend) : outer_(std::exchange(chosen_backend(), backend)) {}

ForcedBackend::~ForcedBackend() { chosen_backend() = outer_; }

PlannedBackend::PlannedBackend(c10::Device device)
    : outer_(std::exchange(planned_backend, backend_on(device))) {}

PlannedBackend::~PlannedBackend() { planned_backend = outer_; }

Backend PlannedBackend::current() { return planned_backend; }

}  // namespace ckpt::train
