#include "pickles/paddle.h"

#include <map>
#include <set>

#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// Paddle has no uint16, and lends that type's name to bfloat16, which NumPy lacks.
void retype_bfloat(Tensor& tensor) {
  if (tensor.dtype == DType::uint16) tensor.dtype = DType::bfloat16;
}

/// Below protocol 4, an array of more than 1 GiB is stored as flat slices, under keys of their own.
void join_slices(Dict& state, const Value& table) {
  std::map<std::string, Value> arrays;
  for (const auto& [key, value] : state.entries) arrays.emplace(key_name(key), value);
  std::set<std::string> used_keys;
  std::set<const Storage*> used_bytes;
  for_each_member(table, [&](const std::string& name, const Value& entry) {
    const Error damaged("the slices of " + name + " do not make up its shape; the file is damaged");
    std::vector<StoragePtr> parts;
    std::optional<DType> dtype;
    for_each_member(entry["slices"], [&](const std::string&, const Value& key) {
      const Tensor* part = arrays[key_name(key)].tensor();
      if (!part || part->dtype != dtype.value_or(part->dtype) ||
          !used_bytes.insert(part->storage.get()).second)
        throw Error(damaged);
      dtype = part->dtype;
      parts.push_back(part->storage);
      used_keys.insert(key_name(key));
    });
    if (!dtype) throw Error(damaged);
    const Tensor whole = make_tensor(*dtype, shape_from(entry["OriginShape"]), concatenate(std::move(parts)));
    if (whole.byte_count() != whole.storage->size()) throw Error(damaged);
    state.entries.emplace_back(name, whole);
  });
  std::erase_if(state.entries,
                [&](const Dict::Entry& entry) { return used_keys.contains(key_name(entry.first)); });
}

}  // namespace

std::optional<Value> paddle_tensor(const Object& call) {
  const Global* function = call.type.global();
  if (!function || !is_one_of(function->module, {"builtins", "__builtin__"})) return std::nullopt;
  const std::vector<Value>& arguments = call.arguments;
  Value array;
  if (function->name == "tuple" && arguments.size() == 1 && arguments[0].sequence() &&
      arguments[0].sequence()->items.size() == 2 && arguments[0]["0"].text())
    array = arguments[0]["1"];
  if (function->name == "eval" && arguments.size() == 2 && arguments[0].text() == "data")
    array = arguments[1]["data"];
  if (!array.tensor()) return std::nullopt;
  retype_bfloat(*array.tensor());
  return array;
}

void tidy_paddle_state(Checkpoint& checkpoint) {
  constexpr std::string_view names_key = "StructuredToParameterName@@";
  constexpr std::string_view slices_key = "UnpackBigParamInfor@@";
  const Value names = checkpoint.root[names_key];
  Dict* state = checkpoint.root.dict();
  if (!state || !names.dict()) return;
  const Value slices = checkpoint.root[slices_key];
  state->erase(names_key);
  if (state->erase(slices_key)) join_slices(*state, slices);
  for (TensorRecord* record : all_records(checkpoint.root)) retype_bfloat(record->tensor);
  checkpoint.source.format = "paddle";
  if (!holds_tensors(names)) checkpoint.source.metadata = Dict{{"parameter_names", names}};
}

}  // namespace ckpt
