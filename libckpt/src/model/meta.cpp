#include "model/meta.h"

#include <typeinfo>

#include "ckpt/error.h"

namespace ckpt {
namespace {

class MetaStorage final : public Storage {
 public:
  explicit MetaStorage(std::uint64_t size) : size_(size) {}

  std::uint64_t size() const override { return size_; }
  std::uint64_t stored_size() const override { return 0; }
  void read(std::uint64_t, std::span<std::byte>) const override {
    throw Error(
        "a tensor is on the meta device, so it has a shape and no values",
        Hint{"save the model once its weights are loaded, or leave the tensor out with `ckpt edit --drop`"});
  }

 private:
  std::uint64_t size_;
};

}  // namespace

StoragePtr meta_storage(std::uint64_t size) { return std::make_shared<MetaStorage>(size); }

bool is_meta(const Storage& storage) { return typeid(storage) == typeid(MetaStorage); }

}  // namespace ckpt
