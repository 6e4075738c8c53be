#include "distributed/nccl_group.h"

#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAGuard.h>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "distributed/store_group.h"

namespace ckpt::train {
namespace {

using namespace std::chrono_literals;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

c10::intrusive_ptr<c10d::ProcessGroupNCCL> start_nccl(const StorePtr& store, const Place& place) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  // Ranks wait for one that is slow to load or to save. A dead one is the heartbeat's business.
  options->timeout = 24h;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, static_cast<int>(place.rank),
                                                     static_cast<int>(place.ranks), options);
}

class NcclGroup : public Group {
 public:
  NcclGroup(Group& ranks, c10::Device device)
      : Group(ranks.place()),
        ranks_(ranks),
        device_(device),
        nccl_(start_nccl(shared_store(ranks), place())) {}

  ~NcclGroup() override {
    // The store may be the first rank's, which therefore waits until nobody needs it.
    NcclGroup::start_sum(at::zeros({1}));
    nccl_->shutdown();
  }

  void start_sum(const at::Tensor& tensor) override {
    start(tensor, [&](std::vector<at::Tensor> tensors) { return nccl_->allreduce(tensors); });
  }

  void start_broadcast(const at::Tensor& tensor, std::int64_t root) override {
    start(tensor,
          [&](std::vector<at::Tensor> tensors) { return nccl_->broadcast(tensors, {.rootRank = root}); });
  }

  void wait() override {
    for (const WorkPtr& work : std::exchange(started_, {})) work->wait();
  }

  void finish() override { ranks_.finish(); }

 private:
  template <typename Collective>
  void start(const at::Tensor& tensor, Collective collective) {
    if (tensor.is_cuda()) {
      started_.push_back(collective({tensor}));
      return;
    }
    // A stream of its own, so that the host does not wait for what the GPU is computing.
    const c10::cuda::CUDAStreamGuard aside(side_stream_);
    const at::Tensor staged = tensor.to(device_);
    collective({staged})->wait();
    tensor.copy_(staged);
  }

  Group& ranks_;
  c10::Device device_;
  c10::cuda::CUDAStream side_stream_ = c10::cuda::getStreamFromPool(false, device_.index());
  c10::intrusive_ptr<c10d::ProcessGroupNCCL> nccl_;
  std::vector<WorkPtr> started_;
};

}  // namespace

std::unique_ptr<Group> join_nccl(Group& ranks, c10::Device device) {
  return std::make_unique<NcclGroup>(ranks, device);
}

}  // namespace ckpt::train
