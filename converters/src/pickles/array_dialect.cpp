#include "pickles/array_dialect.h"

#include <algorithm>
#include <numeric>

#include "model/storages.h"
#include "model/views.h"
#include "pickles/paddle.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"

namespace ckpt {
namespace {

/// scikit-learn used to carry a copy of joblib under its own name.
bool is_joblib_class(const Value& type, std::string_view name) {
  return type.global() && type.global()->name == name &&
         contains(type.global()->module, "joblib.numpy_pickle");
}

// A pickled dtype's state is (version, byte order, subarray, names, fields, size, alignment, flags).

bool holds_objects(const Object& dtype) { return dtype.state["7"].integer().value_or(0) % 2 != 0; }

/// The state gives the size of text and records. That of any other type is in its code, as in `M8`.
std::uint64_t item_size(const Object& dtype) {
  std::optional<std::int64_t> size = dtype.state["5"].integer();
  if (const auto code = dtype.arguments.front().text(); size == -1 && code && !code->empty())
    size = parse_integer(code->substr(1));
  if (size.value_or(-1) < 0) throw Error("an array's elements have no size");
  return *size;
}

}  // namespace

Value ArrayDialect::resolve(const Value& id) {
  if (id["0"].text() == "storage")
    throw Error("its tensors are in the PyTorch file that it was taken out of", Hint{"name that file"});
  throw Error("it refers to " + repr(id, 60) + ", which is not in the file");
}

std::optional<Value> ArrayDialect::evaluate(const Object& call) {
  const Global* function = call.type.global();
  if (!function) return std::nullopt;
  const std::vector<Value>& arguments = call.arguments;
  const std::string name = function->qualified();
  if (name.starts_with("jax.") &&
      is_one_of(function->name, {"_reconstruct_array", "reconstruct_device_array"}) &&
      arguments.size() == 4 && arguments[1].sequence() && arguments[1].sequence()->items.size() == 3)
    return jax_array(arguments);
  if (name == "flax.core.frozen_dict.FrozenDict" && arguments.size() == 1 && arguments[0].dict())
    return arguments[0];
  if (name == "torch.storage._load_from_bytes" && arguments.size() == 1) return torch_storage(arguments[0]);
  if (numpy_core_name(call.type) == "numeric._frombuffer" && arguments.size() == 5)
    return permuted_array(call);
  if (is_joblib_class(call.type, "NDArrayWrapper"))
    throw Error("joblib before 0.10 kept its arrays in the .npy files beside it", Hint{"name one of those"});
  if (std::optional<Value> tensor = paddle_tensor(call)) return tensor;
  return TorchDialect::evaluate(call);
}

std::optional<Value> ArrayDialect::finish(const Value& target, const Value& state) {
  if (target.object() && is_joblib_class(target.object()->type, "NumpyArrayWrapper"))
    return joblib_array(state);
  return TorchDialect::finish(target, state);
}

/// A type that NumPy lacks, such as bfloat16, is named by a class of ml_dtypes or of an older JAX.
std::optional<NumpyType> ArrayDialect::array_type(const Value& dtype) const {
  const Object* object = dtype.object();
  const Global* scalar = object && !object->arguments.empty() ? object->arguments[0].global() : nullptr;
  if (!scalar) return numpy_type(dtype);
  const std::optional<DType> named = dtype_named(scalar->name);
  if (!named || !is_floating(*named)) return std::nullopt;
  return NumpyType{*named, object->state["1"].text() == ">"};
}

/// From NumPy's function, its arguments and the array's state, and then what only JAX cares about.
Value ArrayDialect::jax_array(const std::vector<Value>& arguments) {
  const Value array =
      Object{.type = arguments[0], .arguments = arguments[1].sequence()->items, .state = arguments[2]};
  return TorchDialect::finish(array, arguments[2]).value_or(array);
}

/// From NumPy 2.3 on, protocol 5 stores an array's axes in the order in which they lie in memory.
std::optional<Value> ArrayDialect::permuted_array(const Object& call) {
  Object stored = call;
  stored.arguments.pop_back();
  std::optional<Value> array = TorchDialect::evaluate(stored);
  if (!array || call.arguments[3].text() != "K" || call.arguments[4].is_none()) return array;
  const Shape axes = shape_from(call.arguments[4]);
  Shape all(array->tensor()->shape.size());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(axes, all)) throw Error("an array's axes are in no possible order");
  *array->tensor() = permuted(*array->tensor(), axes);
  return array;
}

/// Outside torch.save, each storage is a whole file in PyTorch's legacy format.
Value ArrayDialect::torch_storage(const Value& bytes) {
  auto& [kept, storage] = torch_storages_[bytes.identity()];
  if (!storage.is_none()) return storage;
  const LongStrings::Entry* in_file = long_strings.find(bytes);
  if (!in_file && !bytes.string()) throw Error("a tensor's storage is " + repr(bytes, 60));
  const auto file = std::make_shared<InputFile>(
      owner_.source.path, in_file ? in_file->bytes : make_storage(bytes.string()->data));
  const TorchContents contents = read_torch_legacy(file);
  const TensorRecord* record = contents.checkpoint.root.record();
  if (contents.truncated || !record || record->kind != TensorRecord::Kind::storage)
    throw Error("a tensor's storage is damaged");
  owner_.source.imports.insert(contents.checkpoint.source.imports.begin(),
                               contents.checkpoint.source.imports.end());
  // Under compression or as text, it takes up more or less of the file than its size.
  TensorRecord counted = *record;
  counted.tensor.storage =
      stored_as(record->tensor.storage, embedded(file, 0, record->tensor.storage->size())->stored_size());
  kept = bytes;
  return storage = std::move(counted);
}

/// The array's bytes follow the opcode that gives its wrapper a state.
Value ArrayDialect::joblib_array(const Value& wrapper) {
  met_joblib_array_ = true;
  const Value dtype = wrapper["dtype"];
  if (!dtype.object() || dtype.object()->arguments.empty())
    throw Error("an array's type is " + repr(dtype, 60));
  if (holds_objects(*dtype.object())) return joblib_objects();
  if (!wrapper["numpy_array_alignment_bytes"].is_none()) cursor_.skip(cursor_.read<std::uint8_t>());

  Shape shape = shape_from(wrapper["shape"]);
  const bool column_major = wrapper["order"].text() == "F";
  const std::optional<NumpyType> type = array_type(dtype);
  const std::uint64_t size =
      checked_multiply(element_count(shape), type ? size_of(type->dtype) : item_size(*dtype.object()));
  if (!type) {
    // Text, dates and records stay inert, in the form that NumPy's own pickle gives them.
    const Value bytes = String{String::Kind::bytes, cursor_.read_string(size)};
    return Object{
        .type = Global{"numpy.core.multiarray", "_reconstruct"},
        .arguments = {Global{"numpy", "ndarray"}, make_tuple({0}), String{String::Kind::bytes, "b"}},
        .state = make_tuple({1, wrapper["shape"], dtype, column_major, bytes})};
  }
  return TensorRecord{.tensor = numpy_tensor(*type, std::move(shape), column_major, cursor_.take(size)),
                      .kind = TensorRecord::Kind::numpy};
}

/// An array of objects is an ordinary pickle within the pickle.
Value ArrayDialect::joblib_objects() {
  if (is_nested_) throw Error("an array of objects lies inside another, which joblib never writes");
  ArrayDialect nested(cursor_, owner_);
  nested.is_nested_ = true;
  return unpickle(cursor_, nested, owner_);
}

}  // namespace ckpt
