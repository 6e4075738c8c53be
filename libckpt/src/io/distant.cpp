#include "io/distant.h"

#include <mutex>
#include <utility>

namespace ckpt {
namespace {

class OpenedOnNeed final : public PassThrough {
 public:
  OpenedOnNeed(std::uint64_t size, std::uint64_t stored_size, std::function<StoragePtr()> open)
      : size_(size), stored_size_(stored_size), open_(std::move(open)) {}

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return stored_size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { bytes().read(offset, out); }
  void verify() const override { bytes().verify(); }
  Origin passed_on() const override { return {&bytes()}; }

 private:
  const Storage& bytes() const {
    const std::lock_guard lock(mutex_);
    if (!bytes_) bytes_ = open_();
    return *bytes_;
  }

  std::uint64_t size_;
  std::uint64_t stored_size_;
  std::function<StoragePtr()> open_;
  mutable std::mutex mutex_;
  mutable StoragePtr bytes_;
};

}  // namespace

StoragePtr opened_on_need(std::uint64_t size, std::uint64_t stored_size, std::function<StoragePtr()> open) {
  return std::make_shared<OpenedOnNeed>(size, stored_size, std::move(open));
}

}  // namespace ckpt
