#include "distributed/store_group.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "ckpt/error.h"
#include "distributed/heartbeat.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<std::uint8_t>;

/// Ranks wait for one that is slow to load or to save. A dead one is the heartbeat's business.
constexpr auto ever = 24h;
/// The store refuses values of 8 MiB.
constexpr std::int64_t most_bytes_at_once = 4 << 20;

c10::intrusive_ptr<c10d::TCPStore> open_store(const Rendezvous& at, bool serves,
                                              std::chrono::milliseconds patience = ever) {
  try {
    auto store = c10::make_intrusive<c10d::TCPStore>(
        at.host, c10d::TCPStoreOptions{
                     .port = at.port, .isServer = serves, .waitWorkers = false, .timeout = patience});
    store->setTimeout(ever);
    return store;
  } catch (const c10::Error& error) {
    throw Error(fmt::format("cannot {} {}:{}: {}", serves ? "listen at" : "reach rank 0 at", at.host, at.port,
                            error.msg()));
  }
}

/// Waits for all ranks, and returns the keys of this attempt. torchrun keeps its store when it starts the
/// ranks again, and its machines count those restarts differently. So the first rank numbers the attempt, and
/// opens it only while it lives; the others try each new number that they see.
StorePtr meet(const StorePtr& store, const Place& place, std::chrono::seconds patience) {
  const auto start = Clock::now();
  if (place.rank == 0) store->add("ckpt/attempts", 1);
  StorePtr keys;
  bool has_told = false;
  for (std::int64_t attempt = -1, arrival = 0;; std::this_thread::sleep_for(50ms)) {
    if (const std::int64_t latest = store->add("ckpt/attempts", 0); latest != attempt) {
      attempt = latest;
      keys = c10::make_intrusive<c10d::PrefixStore>(fmt::format("ckpt/{}", attempt), store);
      arrival = keys->add("arrived", 1);
    }
    const std::int64_t arrived = keys->add("arrived", 0);
    if (place.rank == 0 && arrived >= place.ranks) keys->add("open", 1);
    if (arrival <= place.ranks && keys->add("open", 0) > 0) return keys;

    if (Clock::now() - start > patience)
      throw Error(fmt::format("only {} of {} ranks have joined after {} s (--rendezvous-timeout)",
                              std::min(arrived, place.ranks - 1), place.ranks, patience.count()));
    if (Clock::now() - start > 30s && !std::exchange(has_told, true))
      note("waiting for the other ranks: {} of {} have joined", arrived, place.ranks);
  }
}

/// Each beat has a counter in the store: of the ranks that came, and above those of the ones that are
/// leaving.
Heartbeat::Beat make_beat(const StorePtr& store, const Place& place) {
  // A connection of its own, which other waiting does not hold up.
  return [store = store->clone(), place, beat = std::int64_t{0}](bool is_leaving) mutable {
    constexpr std::int64_t leaver = std::int64_t{1} << 32;
    const std::string key = fmt::format("beat/{}", ++beat);
    std::int64_t count = store->add(key, is_leaving ? leaver + 1 : 1);
    for (; count % leaver < place.ranks; count = store->add(key, 0)) std::this_thread::sleep_for(100ms);
    if (place.rank == 0) store->deleteKey(fmt::format("beat/{}", beat - 1));
    return count / leaver == place.ranks;
  };
}

class StoreGroup : public Group {
 public:
  StoreGroup(const Place& place, StorePtr store, std::chrono::seconds patience)
      : Group(place), store_(std::move(store)) {
    heartbeat_.emplace(*this, make_beat(store_, place), patience);
  }

  ~StoreGroup() override {
    heartbeat_.reset();
    try {
      // The store may be the first rank's, which therefore stays until the others have seen the last beat.
      store_->add("left", 1);
      for (int naps = 0; is_first() && naps < 500 && store_->add("left", 0) < size(); ++naps)
        std::this_thread::sleep_for(20ms);
    } catch (const std::exception&) {
      return;  // the work is done, with or without the store
    }
  }

  const StorePtr& store() const { return store_; }

  void start_sum(const at::Tensor& tensor) override {
    for (const at::Tensor& piece : pieces_of(tensor)) {
      // Every rank adds in the same order, and so gets the same bits.
      const at::Tensor sum = at::zeros(piece.sizes(), c10::promoteTypes(piece.scalar_type(), at::kFloat));
      for (Bytes& term : exchange(bytes_of(piece)))
        sum.add_(at::from_blob(term.data(), piece.sizes(), piece.options()));
      piece.copy_(sum);
    }
  }

  void start_broadcast(const at::Tensor& tensor, std::int64_t root) override {
    for (const at::Tensor& piece : pieces_of(tensor)) {
      const std::vector<Bytes> all = exchange(rank() == root ? bytes_of(piece) : Bytes(1));
      std::memcpy(piece.data_ptr(), all[root].data(), piece.nbytes());
    }
  }

 private:
  static std::vector<at::Tensor> pieces_of(const at::Tensor& tensor) {
    if (tensor.numel() == 0) return {};
    return tensor.view(-1).split(most_bytes_at_once / tensor.element_size());
  }

  static Bytes bytes_of(const at::Tensor& piece) {
    const auto* const first = static_cast<const std::uint8_t*>(piece.const_data_ptr());
    return {first, first + piece.nbytes()};
  }

  /// What each rank brought.
  std::vector<Bytes> exchange(const Bytes& own) {
    const auto key = [](std::int64_t round, std::int64_t of) {
      return fmt::format("round/{}/{}", round, of);
    };
    store_->set(key(++round_, rank()), own);
    std::vector<Bytes> all;
    for (std::int64_t other = 0; other < size(); ++other)
      all.push_back(other == rank() ? own : store_->get(key(round_, other)));
    // All have come to this round, so all have read the last.
    store_->deleteKey(key(round_ - 1, rank()));
    return all;
  }

  StorePtr store_;
  std::int64_t round_ = 0;
  std::optional<Heartbeat> heartbeat_;
};

}  // namespace

std::unique_ptr<Group> join_store(const Place& place, const Rendezvous& rendezvous,
                                  const RankOptions& options) {
  const StorePtr store =
      open_store(rendezvous, place.rank == 0 && !rendezvous.is_served, options.start_patience);
  return std::make_unique<StoreGroup>(place, meet(store, place, options.start_patience), options.patience);
}

StorePtr shared_store(Group& group) {
  if (const auto* met = dynamic_cast<const StoreGroup*>(&group))
    return c10::make_intrusive<c10d::PrefixStore>("shared", met->store());

  // The first rank listens on any free port, and tells the others where.
  struct {
    std::array<char, 256> host{};
    std::uint16_t port = 0;
  } address;
  c10::intrusive_ptr<c10d::TCPStore> store;
  if (group.is_first()) {
    gethostname(address.host.data(), address.host.size() - 1);
    store = open_store({"localhost", 0}, true);
    address.port = store->getPort();
  }
  group.broadcast(at::from_blob(&address, {sizeof address}, at::kByte), 0);
  return group.is_first() ? store : open_store({address.host.data(), address.port}, false, 5min);
}

}  // namespace ckpt::train
