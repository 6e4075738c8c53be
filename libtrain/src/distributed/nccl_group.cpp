#include "distributed/nccl_group.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAGuard.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "distributed/heartbeat.h"
#include "nn/runtime.h"

namespace ckpt::train {
namespace {

using namespace std::chrono_literals;
using StorePtr = c10::intrusive_ptr<c10d::Store>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

c10::intrusive_ptr<c10d::TCPStore> open_store(const std::string& host, std::uint16_t port, bool serves) {
  return c10::make_intrusive<c10d::TCPStore>(
      host, c10d::TCPStoreOptions{.port = port, .isServer = serves, .waitWorkers = false});
}

/// The first rank serves a store on any free port, and tells the others where.
StorePtr open_store(Group& mpi) {
  struct {
    std::array<char, 256> host{};
    std::uint16_t port = 0;
  } address;
  c10::intrusive_ptr<c10d::TCPStore> store;
  if (mpi.is_first()) {
    gethostname(address.host.data(), address.host.size() - 1);
    store = open_store("localhost", 0, true);
    address.port = store->getPort();
  }
  mpi.broadcast(at::from_blob(&address, {sizeof address}, at::kByte), 0);
  return mpi.is_first() ? store : open_store(address.host.data(), address.port, false);
}

/// Each beat has a counter in the store: of the ranks that came, and above those of the ones that are
/// leaving.
Heartbeat::Beat make_beat(const StorePtr& store, const Place& place) {
  // A connection of its own, which NCCL's waiting does not hold up.
  return [store = store->clone(), place, beat = std::int64_t{0}](bool is_leaving) mutable {
    constexpr std::int64_t leaver = std::int64_t{1} << 32;
    const std::string key = fmt::format("beat/{}", ++beat);
    std::int64_t count = store->add(key, is_leaving ? leaver + 1 : 1);
    for (; count % leaver < place.ranks; count = store->add(key, 0)) std::this_thread::sleep_for(100ms);
    if (place.rank == 0) store->deleteKey(fmt::format("beat/{}", beat - 1));
    return count / leaver == place.ranks;
  };
}

c10::intrusive_ptr<c10d::ProcessGroupNCCL> start_nccl(const StorePtr& store, const Place& place) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  // Ranks wait for one that is slow to load or to save. A dead one is the heartbeat's business.
  options->timeout = 24h;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, static_cast<int>(place.rank),
                                                     static_cast<int>(place.ranks), options);
}

class NcclGroup : public Group {
 public:
  explicit NcclGroup(std::unique_ptr<Group> mpi)
      : Group(mpi->place()), nccl_(start_nccl(open_store(*mpi), place())), mpi_(std::move(mpi)) {}

  NcclGroup(const Place& place, const StorePtr& store, std::chrono::seconds patience)
      : Group(place), nccl_(start_nccl(store, place)) {
    heartbeat_.emplace(*this, make_beat(store, place), patience);
  }

  ~NcclGroup() override {
    heartbeat_.reset();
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

  c10::Device device_ = claim_gpu(place().local_rank);
  c10::cuda::CUDAStream side_stream_ = c10::cuda::getStreamFromPool(false, device_.index());
  c10::intrusive_ptr<c10d::ProcessGroupNCCL> nccl_;
  std::vector<WorkPtr> started_;
  /// One of these two watches over the other ranks.
  std::unique_ptr<Group> mpi_;
  std::optional<Heartbeat> heartbeat_;
};

}  // namespace

std::unique_ptr<Group> join_nccl(std::unique_ptr<Group> mpi) {
  return std::make_unique<NcclGroup>(std::move(mpi));
}

std::unique_ptr<Group> join_nccl(const Place& place, const Rendezvous& rendezvous,
                                 std::chrono::seconds patience) {
  const StorePtr store =
      open_store(rendezvous.host, rendezvous.port, place.rank == 0 && !rendezvous.is_served);
  return std::make_unique<NcclGroup>(
      place, c10::make_intrusive<c10d::PrefixStore>(fmt::format("ckpt/{}", rendezvous.attempt), store),
      patience);
}

}  // namespace ckpt::train
