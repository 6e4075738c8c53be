#include "distributed/group.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "ckpt/text.h"
#include "host/host_scope.h"
#include "nn/ops.h"

namespace ckpt::train {
namespace {

template <typename Number>
void copy_in(const at::Tensor& row, const std::vector<Number*>& numbers) {
  auto* value = row.data_ptr<double>();
  for (const Number* number : numbers) *value++ = static_cast<double>(*number);
}

template <typename Number>
void copy_out(const at::Tensor& row, const std::vector<Number*>& numbers) {
  const auto* value = row.const_data_ptr<double>();
  for (Number* number : numbers) *number = static_cast<Number>(*value++);
}

}  // namespace

void Group::broadcast(const at::Tensor& tensor, std::int64_t root) {
  start_broadcast(tensor, root);
  wait();
}

template <typename Number>
void Group::sum(const std::vector<Number*>& numbers) {
  const at::Tensor row = at::zeros({std::ssize(numbers)}, at::kDouble);
  copy_in(row, numbers);
  start_sum(row);
  wait();
  copy_out(row, numbers);
}

template void Group::sum(const std::vector<double*>&);
template void Group::sum(const std::vector<std::int64_t*>&);

at::Tensor Group::sum_with(const at::Tensor& measured, const std::vector<double*>& numbers) {
  if (size() == 1) return measured.cpu();
  const at::Tensor known = at::zeros({std::ssize(numbers)}, at::kDouble);
  copy_in(known, numbers);
  const at::Tensor row = at::cat({upload(known, measured.device()), measured});
  start_sum(row);
  wait();
  const at::Tensor sums = row.cpu();
  copy_out(sums, numbers);
  return sums.slice(0, known.numel());
}

void Group::keep_largest(const std::vector<double*>& numbers) {
  const at::Tensor by_rank = at::zeros({size(), std::ssize(numbers)}, at::kDouble);
  copy_in(by_rank.select(0, rank()), numbers);
  start_sum(by_rank);
  wait();
  copy_out(by_rank.amax(0), numbers);
}

void Group::fail(std::string_view cause) const {
  // Most errors strike all ranks alike. The first one gets a head start, so that it is the only one to say
  // so.
  if (!is_first()) std::this_thread::sleep_for(std::chrono::seconds(1));
  print_failure(fmt::format("ckpt: rank {}: {}", rank(), printable(cause)));
  abort();
  std::_Exit(failure_status);
}

}  // namespace ckpt::train
