#include "distributed/replicas.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "analysis/digests.h"
#include "ckpt/error.h"
#include "model/storages.h"
#include "support/chunks.h"

namespace ckpt {
namespace {

[[noreturn]] void refuse_replicas(const std::string& name) {
  throw Error("the ranks' copies of " + name + " differ",
              Hint{"the shards are of different saves, or it is split in a way that they do not record"});
}

bool holds_bytes(const Storage& storage, std::uint64_t offset, std::span<const std::byte> expected) {
  const Scratch scratch;
  bool is_same = true;
  for_each_block(0, expected.size(), block_bytes, [&](std::uint64_t done, std::size_t count) {
    storage.read(offset + done, scratch.bytes(count));
    is_same = is_same && std::memcmp(scratch.bytes(count).data(), &expected[done], count) == 0;
  });
  return is_same;
}

bool hold_same_bytes(const std::vector<StoragePtr>& copies) {
  const Scratch scratch;
  for (std::uint64_t at = 0, size = copies.front()->size(); at < size; at += block_bytes) {
    const auto block = scratch.bytes(std::min<std::uint64_t>(block_bytes, size - at));
    copies.front()->read(at, block);
    if (!std::all_of(copies.begin() + 1, copies.end(),
                     [&](const StoragePtr& copy) { return holds_bytes(*copy, at, block); }))
      return false;
  }
  return true;
}

/// The first copy's bytes, held against the others' as they pass unless they are known to be equal.
class ReplicatedStorage final : public Storage {
 public:
  ReplicatedStorage(std::vector<StoragePtr> copies, std::string name, bool are_equal)
      : copies_(std::move(copies)), name_(std::move(name)), are_equal_(are_equal) {}

  std::uint64_t size() const override { return copies_.front()->size(); }
  std::uint64_t stored_size() const override { return copies_.front()->stored_size(); }
  std::optional<std::uint32_t> declared_checksum() const override {
    return are_equal_ ? copies_.front()->declared_checksum() : std::nullopt;
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    copies_.front()->read(offset, out);
    for (std::size_t copy = 1; !are_equal_ && copy < copies_.size(); ++copy) {
      if (!holds_bytes(*copies_[copy], offset, out)) refuse_replicas(name_);
    }
  }

  void verify() const override {
    for (const StoragePtr& copy : copies_) copy->verify();
    if (!are_equal_ && !hold_same_bytes(copies_)) refuse_replicas(name_);
    are_equal_ = true;
  }

 private:
  std::vector<StoragePtr> copies_;
  std::string name_;
  mutable std::atomic<bool> are_equal_;
};

std::vector<StoragePtr> values_of_each(const std::vector<Tensor>& copies) {
  std::vector<StoragePtr> values;
  values.reserve(copies.size());
  for (const Tensor& copy : copies) values.push_back(values_of(copy));
  return values;
}

/// Null if only their values can tell.
std::optional<bool> match_by_metadata(const std::vector<Tensor>& copies) {
  const Tensor& first = copies.front();
  std::optional<bool> match = true;
  for (const Tensor& copy : copies) {
    if (copy.dtype != first.dtype || copy.shape != first.shape) return false;
    if (!declared_checksum(copy) || !declared_checksum(first)) {
      match = std::nullopt;
    } else if (declared_checksum(copy) != declared_checksum(first)) {
      return false;
    }
  }
  return match;
}

}  // namespace

bool are_replicas(const std::vector<Tensor>& copies) {
  const std::optional<bool> match = match_by_metadata(copies);
  return match ? *match : hold_same_bytes(values_of_each(copies));
}

Tensor join_replicas(const std::vector<Tensor>& copies, const std::string& name) {
  const Tensor& first = copies.front();
  if (copies.size() == 1) return first;
  const std::optional<bool> match =
      first.byte_count() <= block_bytes ? are_replicas(copies) : match_by_metadata(copies);
  if (match == false) refuse_replicas(name);
  return make_tensor(first.dtype, first.shape,
                     std::make_shared<ReplicatedStorage>(values_of_each(copies), name, match.has_value()));
}

}  // namespace ckpt
