// The members "storages" and "tensors" interleave pickles with raw data, and define values by key.
// The member "pickle" refers to those by persistent id.

#include <fmt/format.h>

#include <unordered_map>

#include "io/tar_reader.h"
#include "model/paths.h"
#include "model/storages.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

class TarDialect final : public TorchDialect {
 public:
  explicit TarDialect(Checkpoint& owner) : owner_(owner) {}

  Value resolve(const Value& id) override {
    if (id.sequence()) return id["0"];  // a module's class, followed by its source code
    const auto found = defined_.find(key_name(id));
    if (found == defined_.end()) throw Error("it refers to the unknown tensor or storage " + repr(id, 60));
    return found->second;
  }

  Value next(Cursor& cursor) { return unpickle(cursor, *this, owner_); }

  void define_storages(const StoragePtr& member) {
    Cursor cursor(member);
    for (std::int64_t left = required_integer(next(cursor)); left > 0; --left) {
      const Value header = next(cursor);  // (key, device, class)
      const DType dtype = storage_dtype(header["2"]);
      const auto count = cursor.read<std::int64_t>();
      const std::uint64_t offset = cursor.position();
      cursor.skip(checked_multiply(size_of(dtype), count));
      define(header,
             bare_storage(slice(member, offset, cursor.position() - offset), dtype, 0, count, header["1"]));
    }
    const Value views = next(cursor);
    if (!views.sequence()) throw Error("its list of storage views is " + repr(views, 60));
    for (const Value& view : views.sequence()->items) {  // (key, key of the whole, offset, count)
      TensorRecord part =
          view_on(resolve(view["1"]), required_integer(view["2"]), {required_integer(view["3"])}, {1});
      part.kind = TensorRecord::Kind::storage;
      define(view, std::move(part));
    }
  }

  void define_tensors(const StoragePtr& member) {
    Cursor cursor(member);
    for (std::int64_t left = required_integer(next(cursor)); left > 0; --left) {
      const Value header = next(cursor);  // (key, key of the storage, class)
      const auto rank = cursor.read<std::uint32_t>();
      check_dimensions(rank);
      cursor.skip(4);
      Shape shape(rank);
      Shape strides(rank);
      cursor.read(as_writable_bytes(std::span(shape)));
      cursor.read(as_writable_bytes(std::span(strides)));
      const auto offset = cursor.read<std::int64_t>();
      // These releases had no scalars: a tensor of no dimensions was an empty one.
      if (rank == 0) shape = strides = {0};
      define(header, header["1"].is_none() ? Value(make_tensor(DType::float32, {0}, make_storage("")))
                                           : Value(view_on(resolve(header["1"]), offset, shape, strides)));
    }
  }

 private:
  void define(const Value& header, Value value) { defined_[key_name(header["0"])] = std::move(value); }

  Checkpoint& owner_;
  std::unordered_map<std::string, Value> defined_;
};

}  // namespace

TorchContents read_torch_tar(const InputFilePtr& file) {
  const std::map<std::string, StoragePtr> members = read_tar(file);
  for (const char* name : {"storages", "tensors", "pickle"}) {
    if (members.contains(name) && members.at(name)) continue;
    std::vector<std::string> names;
    for (const auto& [member, bytes] : members) names.push_back(member);
    throw Error(
        fmt::format("it is a tar archive with no member \"{}\", so no checkpoint itself (it holds {}); "
                    "unpack it with `tar -xf` and open what is inside",
                    name, names.empty() ? "nothing" : list_some(names)));
  }
  TorchContents contents{.checkpoint = checkpoint_from(*file, "torch-tar")};
  TarDialect dialect(contents.checkpoint);
  dialect.define_storages(members.at("storages"));
  dialect.define_tensors(members.at("tensors"));
  Cursor cursor(members.at("pickle"));
  contents.checkpoint.root = dialect.next(cursor);
  return contents;
}

}  // namespace ckpt
