#include "torch/speller.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "model/meta.h"
#include "model/numpy.h"
#include "model/storages.h"
#include "model/views.h"
#include "pickle/pickler.h"
#include "support/flat_map.h"
#include "torch/storage_types.h"

namespace ckpt {
namespace {

Value tuple_of(const Shape& numbers) { return make_tuple({numbers.begin(), numbers.end()}); }

Object call(const char* module, const char* function, std::vector<Value> arguments) {
  return {.type = Global{module, function}, .arguments = std::move(arguments)};
}

Value spell_numpy(const TensorRecord& record) {
  const Tensor& tensor = record.tensor;
  const std::optional<std::string> description = numpy_description(tensor.dtype);
  if (!description) throw Error(fmt::format("a NumPy array cannot hold {}", name_of(tensor.dtype)));
  Object dtype = call("numpy", "dtype", {description->substr(1), false, true});
  dtype.state = make_tuple({3, description->substr(0, 1), {}, {}, {}, -1, -1, 0});

  const bool column_major = !tensor.is_contiguous() && transposed(tensor).is_contiguous();
  Value bytes = Pickler::bytes(values_of(column_major ? transposed(tensor) : tensor));
  // NumPy 2 still finds the function under this older name, and NumPy 1 under no other.
  Object array = call("numpy.core.multiarray", "_reconstruct",
                      {Global{"numpy", "ndarray"}, make_tuple({0}), String{String::Kind::bytes, "b"}});
  if (record.rebuilder.global()) array.type = record.rebuilder;
  array.state = make_tuple({1, tuple_of(tensor.shape), std::move(dtype), column_major, std::move(bytes)});
  return array;
}

class Speller {
 public:
  std::vector<StoragePtr> storages;

  Value spell(const TensorRecord& record) {
    if (record.kind == TensorRecord::Kind::numpy) return spell_numpy(record);
    if (record.kind == TensorRecord::Kind::storage) {
      // The zip format has no views of storages, so a part of one becomes a storage of its own.
      return reference(declare(values_of(record.tensor), record.tensor.dtype), record.device);
    }
    const bool is_parameter = record.kind == TensorRecord::Kind::parameter;
    Object tensor = spell_tensor(record, record.requires_grad && !is_parameter);
    if (is_parameter) {
      std::vector<Value> arguments = {std::move(tensor), record.requires_grad, no_hooks_};
      if (record.attributes.is_none())
        return call("torch._utils", "_rebuild_parameter", std::move(arguments));
      arguments.push_back(record.attributes);
      return call("torch._utils", "_rebuild_parameter_with_state", std::move(arguments));
    }
    if (record.subclass.is_none()) return tensor;
    return call("torch._tensor", "_rebuild_from_type_v2",
                {tensor.type, record.subclass, make_tuple(tensor.arguments), record.attributes});
  }

 private:
  struct Declaration {
    std::size_t key;
    std::optional<DType> dtype;  // null if untyped
  };

  /// PyTorch gives a storage the type under which it first meets it.
  Declaration declare(const StoragePtr& storage, DType dtype) {
    const bool typed = class_stem(dtype) && storage->size() % size_of(dtype) == 0;
    const auto [declared, is_new] = declarations_.try_emplace(
        storage.get(), Declaration{storages.size(), typed ? std::optional(dtype) : std::nullopt});
    if (is_new) storages.push_back(storage);
    return declared;
  }

  Value reference(const Declaration& declared, const std::string& device) {
    Value& type = storage_classes_[declared.dtype];
    if (type.is_none()) {
      type = declared.dtype ? Global{"torch", fmt::format("{}Storage", *class_stem(*declared.dtype))}
                            : Global{"torch.storage", "UntypedStorage"};
    }
    const std::uint64_t count =
        storages[declared.key]->size() / size_of(declared.dtype.value_or(DType::uint8));
    return Pickler::persistent(make_tuple({storage_tag_, type, std::to_string(declared.key), device, count}));
  }

  Object spell_tensor(const TensorRecord& record, bool requires_grad) {
    const Tensor& tensor = record.tensor;
    const bool has_no_storage = record.rebuilder.global() && record.device != "cpu";
    if (!has_no_storage && !is_meta(tensor)) return spell_view(record, record.device, requires_grad);
    const Value dtype = Global{"torch", std::string(name_of(tensor.dtype))};
    if (is_meta(tensor)) {
      return call("torch._utils", "_rebuild_meta_tensor_no_storage",
                  {dtype, tuple_of(tensor.shape), tuple_of(tensor.strides), requires_grad});
    }
    return call("torch._utils", "_rebuild_device_tensor_from_cpu_tensor",
                {spell_view(record, "cpu", false), dtype, record.device, requires_grad});
  }

  Object spell_view(const TensorRecord& record, const std::string& device, bool requires_grad) {
    const Tensor& tensor = record.tensor;
    const bool encoded = !record.encoding.empty();
    if (encoded && !is_quantized(tensor.dtype))
      throw Error("PyTorch has no dtype for " + record.encoding + " tensors");
    const Declaration declared = declare(tensor.storage, tensor.dtype);
    std::vector<Value> arguments;
    arguments.reserve(8);
    arguments.push_back(reference(declared, device));
    arguments.emplace_back(tensor.offset);
    arguments.push_back(tuple_of(encoded ? record.encoded_shape : tensor.shape));
    arguments.push_back(encoded ? tuple_of(row_major_strides(record.encoded_shape))
                                : tuple_of(tensor.strides));
    if (!record.quantizer.is_none()) {
      arguments.insert(arguments.end(), {record.quantizer, requires_grad, no_hooks_});
      return call("torch._utils", "_rebuild_qtensor", std::move(arguments));
    }
    arguments.insert(arguments.end(), {requires_grad, no_hooks_});
    const bool names_dtype = declared.dtype != tensor.dtype;
    if (names_dtype) arguments.emplace_back(Global{"torch", std::string(name_of(tensor.dtype))});
    Dict flags;
    if (tensor.conjugated) flags.set("conj", true);
    if (tensor.negated) flags.set("neg", true);
    if (!flags.entries.empty()) arguments.emplace_back(std::move(flags));
    if (names_dtype) return call("torch._utils", "_rebuild_tensor_v3", std::move(arguments));
    return {.type = rebuild_tensor_, .arguments = std::move(arguments)};
  }

  FlatMap<const Storage*, Declaration> declarations_;
  // What nearly every tensor is spelled with, made once.
  FlatMap<std::optional<DType>, Value> storage_classes_;
  Value storage_tag_ = "storage";
  Value rebuild_tensor_ = Global{"torch._utils", "_rebuild_tensor_v2"};
  Value no_hooks_ = make_ordered_dict();
};

}  // namespace

TorchPickle pickle_for_torch(const Value& root) {
  Speller speller;
  StoragePtr bytes = Pickler([&](const TensorRecord& record) { return speller.spell(record); }).dump(root);
  return {std::move(bytes), std::move(speller.storages)};
}

}  // namespace ckpt
