#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace ckpt::train {

/// Where a process stands among those that train together.
struct Place {
  std::int64_t rank = 0;
  std::int64_t ranks = 1;
  /// Among those on its machine.
  std::int64_t local_rank = 0;
  /// Its part of the cores that it shares with them.
  std::optional<std::int64_t> cores;
};

/// The processes that train together. This base class is a process on its own.
///
/// All ranks must make the same calls in the same order, on contiguous tensors of the same size. Destroying a
/// group waits for the other ranks to destroy theirs, so a rank that cannot go on must call fail().
class Group {
 public:
  /// That of any error.
  static constexpr int failure_status = 2;

  explicit Group(const Place& place = {}) : place_(place) {}
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group() = default;

  const Place& place() const { return place_; }
  std::int64_t rank() const { return place_.rank; }
  std::int64_t size() const { return place_.ranks; }
  /// The first rank logs and saves.
  bool is_first() const { return rank() == 0; }

  /// These work in place and in the background. Leave the tensor alone until wait().
  virtual void start_sum(const at::Tensor& /*tensor*/) {}
  virtual void start_broadcast(const at::Tensor& /*tensor*/, std::int64_t /*root*/) {}
  /// For tensors on a GPU it is the GPU that waits, and the host goes on.
  virtual void wait() {}

  void broadcast(const at::Tensor& tensor, std::int64_t root);
  /// Replaces each number by its sum over all ranks.
  template <typename Number>
  void sum(const std::vector<Number*>& numbers);
  /// Sums over all ranks both the numbers and `measured`, a row of fp64 on any device, and returns the latter
  /// on the host. It waits for that device once.
  at::Tensor sum_with(const at::Tensor& measured, const std::vector<double*>& numbers);
  /// Replaces each number by the largest that any rank has.
  void keep_largest(const std::vector<double*>& numbers);

  /// Announces that this rank needs the others no more. Losing touch with them then does not end its last
  /// save.
  virtual void finish() { is_finished_ = true; }
  bool is_finished() const { return is_finished_; }

  /// Reports an error, and ends all ranks with it.
  [[noreturn]] void fail(std::string_view cause) const;

 protected:
  /// Asks whatever started the ranks to end them all. If that cannot be done, they miss this one's heartbeat.
  virtual void abort() const {}

 private:
  Place place_;
  std::atomic<bool> is_finished_ = false;
};

}  // namespace ckpt::train
