#include "torch/dialect.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/meta.h"
#include "model/paths.h"
#include "model/storages.h"
#include "model/views.h"
#include "pickle/latin1.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/storage_types.h"

namespace ckpt {
namespace {

using Arguments = std::span<const Value>;
using Kind = TensorRecord::Kind;

const Value& argument(Arguments arguments, std::size_t index) {
  static const Value none;
  return index < arguments.size() ? arguments[index] : none;
}

Arguments items_of(const Value& value) { return value.sequence() ? value.sequence()->items : Arguments(); }

bool is_true(const Value& value) { return value.boolean().value_or(value.integer().value_or(0) != 0); }

/// From the arguments that every rebuilder starts with: storage, offset, shape and strides.
TensorRecord view_from(Arguments arguments, std::optional<DType> dtype = std::nullopt) {
  return view_on(argument(arguments, 0), required_integer(argument(arguments, 1)),
                 shape_from(argument(arguments, 2)), shape_from(argument(arguments, 3)), dtype);
}

DType dtype_from(const Value& value) {
  if (const auto dtype = value.global() ? dtype_named(value.global()->name) : std::nullopt) return *dtype;
  throw Error("a tensor has the unknown dtype " + repr(value, 60));
}

std::string device_from(const Value& value) {
  constexpr std::size_t longest = 100;
  if (value.text().value_or("").size() > longest)
    throw Error("a storage is on the device " + repr(value, 60));
  return std::string(value.text().value_or("cpu"));
}

TensorRecord rebuild_dense(Arguments arguments, bool names_dtype) {
  TensorRecord record =
      view_from(arguments, names_dtype ? std::optional(dtype_from(argument(arguments, 6))) : std::nullopt);
  record.requires_grad = is_true(argument(arguments, 4));
  const Value& flags = argument(arguments, names_dtype ? 7 : 6);
  if (flags.is_none()) return record;
  record.tensor.conjugated = is_true(flags["conj"]) && is_complex(record.tensor.dtype);
  record.tensor.negated = is_true(flags["neg"]);
  if (record.tensor.negated && !is_floating(record.tensor.dtype) && !is_complex(record.tensor.dtype)) {
    throw Error("an integer tensor is lazily negated",
                Hint{"the program that saves it must call resolve_neg() first"});
  }
  return record;
}

TensorRecord rebuild_quantized(Arguments arguments) {
  const Tensor* storage = argument(arguments, 0).tensor();
  TensorRecord record;
  if (storage && (storage->dtype == DType::quint4x2 || storage->dtype == DType::quint2x4)) {
    // Its shape counts values, several to the byte, so only the storage as a whole can be a view.
    record = view_on(arguments[0], 0, storage->shape, {1});
    record.encoding = name_of(storage->dtype);
    record.encoded_shape = shape_from(argument(arguments, 2));
    if (element_count(record.encoded_shape) > 0 &&
        (required_integer(argument(arguments, 1)) != 0 ||
         shape_from(argument(arguments, 3)) != row_major_strides(record.encoded_shape))) {
      throw Error("a " + record.encoding + " tensor is not contiguous, which PyTorch does not allow");
    }
  } else {
    record = view_from(arguments);
  }
  record.quantizer = argument(arguments, 4);
  return record;
}

/// From (dtype, shape, strides, requires_grad).
TensorRecord rebuild_meta(Arguments arguments) {
  Tensor tensor{dtype_from(argument(arguments, 0)), shape_from(argument(arguments, 1)),
                shape_from(argument(arguments, 2)), 0, meta_storage(max_size)};
  check_view(tensor);
  tensor.storage = meta_storage(extent_of(tensor).end);
  return {.tensor = std::move(tensor), .requires_grad = is_true(argument(arguments, 3)), .device = "meta"};
}

/// Devices without storages, such as XLA's, save (a tensor or NumPy array, dtype, device, requires_grad).
TensorRecord rebuild_on_device(const Value& function, Arguments arguments) {
  const Tensor* values = argument(arguments, 0).tensor();
  if (!values) throw Error("a tensor from the device " + repr(argument(arguments, 2), 60) + " has no values");
  Tensor tensor = cast(*values, dtype_from(argument(arguments, 1)));  // NumPy holds bfloat16 as float32
  if (tensor.storage != values->storage)
    tensor.storage = stored_as(tensor.storage, values->storage->stored_size());
  return {.tensor = std::move(tensor),
          .requires_grad = is_true(argument(arguments, 3)),
          .device = device_from(argument(arguments, 2)),
          .rebuilder = function};
}

std::optional<TensorRecord> rebuild_tensor(const Value& function, Arguments arguments) {
  if (!function.global() || function.global()->module != "torch._utils") return std::nullopt;
  const std::string& name = function.global()->name;
  if (name == "_rebuild_tensor_v2") return rebuild_dense(arguments, false);
  if (name == "_rebuild_tensor_v3") return rebuild_dense(arguments, true);
  if (name == "_rebuild_tensor") return view_from(arguments);
  if (name == "_rebuild_qtensor") return rebuild_quantized(arguments);
  if (name == "_rebuild_meta_tensor_no_storage") return rebuild_meta(arguments);
  if (name.starts_with("_rebuild_device_tensor_from_") || name == "_rebuild_xla_tensor")
    return rebuild_on_device(function, arguments);
  return std::nullopt;
}

/// The calls that wrap a tensor in a Parameter or, before PyTorch 0.4, a Variable.
std::optional<TensorRecord> rebuild_wrapper(const std::string& function, Arguments arguments) {
  const TensorRecord* inner = argument(arguments, 0).record();
  if (!inner || inner->kind != Kind::tensor || !inner->subclass.is_none()) return std::nullopt;
  TensorRecord record = *inner;
  if (function == "torch.autograd.variable.Variable") return record;
  if (!is_one_of(function, {"torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state",
                            "torch.nn.parameter.Parameter"})) {
    return std::nullopt;
  }
  record.kind = Kind::parameter;
  record.requires_grad = arguments.size() < 2 || is_true(arguments[1]);
  record.attributes = argument(arguments, 3);
  return record;
}

void apply_old_state(TensorRecord& record, Arguments state) {
  const TensorRecord* first = argument(state, 0).record();
  if (state.size() == 4 && first && first->kind == Kind::storage) {
    record = view_from(state);
  } else if (state.size() == 5) {  // a Variable's (data, grad, hooks, requires_grad, volatile)
    record.requires_grad = is_true(state[3]);
  } else if (state.size() == 3) {  // (requires_grad, volatile, hooks)
    record.requires_grad = is_true(state[0]);
  } else {
    throw Error("a tensor has a state that no version of PyTorch writes");
  }
}

}  // namespace

std::int64_t required_integer(const Value& value) {
  if (!value.integer()) throw Error("a tensor's size or offset is " + repr(value, 60));
  return *value.integer();
}

Shape shape_from(const Value& value) {
  const Object* size = value.object();
  const Value& tuple = size && size->type_name() == "torch.Size" ? argument(size->arguments, 0) : value;
  if (!tuple.sequence()) throw Error("a tensor's shape is " + repr(value, 60));
  check_dimensions(items_of(tuple).size());
  Shape shape;
  shape.reserve(items_of(tuple).size());
  for (const Value& length : items_of(tuple)) shape.push_back(required_integer(length));
  return shape;
}

DType storage_dtype(const Value& storage_class) {
  const Global* global = storage_class.global();
  if (const auto dtype = global ? dtype_of_class(global->name, "Storage") : std::nullopt) return *dtype;
  throw Error("a storage has the unknown type " + repr(storage_class, 60));
}

Value bare_storage(StoragePtr bytes, DType dtype, std::int64_t offset, std::int64_t count,
                   const Value& device) {
  TensorRecord record{.tensor = {dtype, {count}, {1}, offset, std::move(bytes)},
                      .kind = Kind::storage,
                      .device = device_from(device)};
  check_view(record.tensor);
  return record;
}

TensorRecord view_on(const Value& storage, std::int64_t offset, Shape shape, Shape strides,
                     std::optional<DType> dtype) {
  const TensorRecord* base = storage.record();
  if (!base || base->kind != Kind::storage) throw Error("a tensor's storage is " + repr(storage, 60));
  const auto start = static_cast<std::int64_t>(checked_add(base->tensor.offset, offset));
  TensorRecord record{.tensor = {dtype.value_or(base->tensor.dtype), std::move(shape), std::move(strides),
                                 start, base->tensor.storage},
                      .device = base->device};
  check_view(record.tensor);
  return record;
}

Value TorchDialect::resolve(const Value& id) {
  const Arguments fields = items_of(id);
  const std::string_view kind = argument(fields, 0).text().value_or("");
  // The legacy format kept each module's source code beside its class, only to warn when it had changed.
  if (kind == "module") return argument(fields, 1);
  if (kind != "storage") throw Error("it has the unknown persistent id " + repr(id, 60));

  const DType dtype = storage_dtype(argument(fields, 1));
  const std::int64_t count = required_integer(argument(fields, 4));
  const std::uint64_t size = checked_multiply(size_of(dtype), count);
  auto& storage = storages_[key_name(fields[2])];
  if (!storage) storage = std::make_shared<DeclaredStorage>(dtype, size);
  if (storage->size() != size) throw Error("storage " + repr(fields[2], 60) + " is declared with two sizes");

  const Arguments view = items_of(argument(fields, 5));  // (key, offset, count)
  if (view.size() != 3) return bare_storage(storage, dtype, 0, count, fields[3]);
  return bare_storage(storage, dtype, required_integer(view[1]), required_integer(view[2]), fields[3]);
}

std::optional<Value> TorchDialect::evaluate(const Object& call) {
  const Global* global = call.type.global();
  if (!global) return std::nullopt;
  const Arguments arguments = call.arguments;
  if (global->module.starts_with("numpy")) {
    if (numpy_core_name(call.type) != "numeric._frombuffer" || arguments.size() != 4) return std::nullopt;
    return numpy_array({}, arguments[1], arguments[2], arguments[3].text() == "F", arguments[0]);
  }
  if (!global->module.starts_with("torch")) return std::nullopt;
  if (auto record = rebuild_tensor(call.type, arguments)) return std::move(*record);

  const std::string function = global->qualified();
  if (auto record = rebuild_wrapper(function, arguments)) return std::move(*record);
  if (is_one_of(function, {"torch._tensor._rebuild_from_type_v2", "torch._tensor._rebuild_from_type",
                           "torch.tensor._rebuild_from_type"})) {
    auto record = rebuild_tensor(argument(arguments, 0), items_of(argument(arguments, 2)));
    if (!record) return std::nullopt;
    record->subclass = arguments[1];
    record->attributes = argument(arguments, 3);
    return std::move(*record);
  }
  // Until 2017 a tensor was pickled empty, as `torch.FloatTensor()`, and then given its storage as state.
  const auto dtype = dtype_of_class(global->name, "Tensor");
  if (dtype && arguments.empty() && is_one_of(global->module, {"torch", "torch.cuda"})) {
    return make_tensor(*dtype, {0}, make_storage(""));
  }
  return std::nullopt;
}

std::optional<Value> TorchDialect::finish(const Value& target, const Value& state) {
  const Arguments parts = items_of(state);
  if (TensorRecord* record = target.record()) {
    apply_old_state(*record, parts);
    return target;
  }
  const Object* object = target.object();
  if (!object || parts.size() != 5 || numpy_core_name(object->type) != "multiarray._reconstruct")
    return std::nullopt;
  const Global* array_class = argument(object->arguments, 0).global();
  if (!array_class || array_class->qualified() != "numpy.ndarray") return std::nullopt;
  return numpy_array(object->type, parts[2], parts[1], is_true(parts[3]), parts[4]);
}

StoragePtr TorchDialect::numpy_storage(const Value& bytes, std::uint64_t size) {
  if (const auto* in_file = long_strings.find(bytes)) return with_known_size(in_file->bytes, size);
  const String* string = bytes.string();
  if (!string) return nullptr;
  StoragePtr& storage = numpy_storages_[string];
  if (!storage) {
    // Protocols 1 and 2 spell bytes as text in UTF-8, where those from 0x80 up take two.
    const bool as_text = string->kind == String::Kind::bytes && (protocol == 1 || protocol == 2);
    const auto doubled =
        as_text ? std::ranges::count_if(string->data, [](char byte) { return (byte & 0x80) != 0; }) : 0;
    storage = stored_as(make_storage(as_bytes(std::span(string->data)), std::make_shared<Value>(bytes)),
                        static_cast<std::uint64_t>((string->data.size() + doubled) * compression_));
  }
  return storage;
}

std::optional<Value> TorchDialect::numpy_array(const Value& rebuilder, const Value& dtype, const Value& shape,
                                               bool column_major, const Value& bytes) {
  const std::optional<NumpyType> type = array_type(dtype);
  if (!type) return std::nullopt;
  const StoragePtr storage =
      numpy_storage(bytes, checked_multiply(element_count(shape_from(shape)), size_of(type->dtype)));
  if (!storage) return std::nullopt;
  return TensorRecord{.tensor = numpy_tensor(*type, shape_from(shape), column_major, storage),
                      .kind = Kind::numpy,
                      .rebuilder = rebuilder};
}

}  // namespace ckpt
