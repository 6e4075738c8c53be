#include "torch/weights_only.h"

#include "support/strings.h"
#include "torch/storage_types.h"

namespace ckpt {
namespace {

bool is_typed_class(std::string_view module, std::string_view name) {
  const auto storage = name.starts_with("Untyped") ? std::nullopt : dtype_of_class(name, "Storage");
  const auto tensor = name.starts_with("Untyped") ? std::nullopt : dtype_of_class(name, "Tensor");
  if (storage) return module == "torch" || (module == "torch.cuda" && !is_quantized(*storage));
  if (!tensor || is_complex(*tensor) || is_quantized(*tensor)) return false;
  return is_one_of(module, {"torch", "torch.cuda"}) ||
         (is_one_of(module, {"torch.sparse", "torch.cuda.sparse"}) && tensor != DType::boolean);
}

/// `int1` to `int7`, and their unsigned twins: dtypes that no tensor can be saved in.
bool is_narrow_integer(std::string_view name) {
  if (name.starts_with('u')) name.remove_prefix(1);
  return name.size() == 4 && name.starts_with("int") && name[3] >= '1' && name[3] <= '7';
}

}  // namespace

bool is_weights_only_import(std::string_view qualified_name) {
  const std::string_view name = last_part(qualified_name, ".");
  const std::string_view module = qualified_name.substr(0, qualified_name.rfind('.'));
  if (is_typed_class(module, name)) return true;
  if (module == "torch") {
    return dtype_named(name) || is_narrow_integer(name) ||
           is_one_of(name,
                     {"Size", "Tensor", "device", "per_channel_affine", "per_channel_affine_float_qparams",
                      "per_channel_symmetric", "per_tensor_affine", "per_tensor_symmetric"});
  }
  if (module == "torch._utils") {
    return name.starts_with("_rebuild_") &&
           is_one_of(name.substr(9),
                     {"tensor", "tensor_v2", "tensor_v3", "parameter", "parameter_with_state", "qtensor",
                      "sparse_tensor", "nested_tensor", "meta_tensor_no_storage", "wrapper_subclass",
                      "device_tensor_from_cpu_tensor", "device_tensor_from_numpy"});
  }
  if (is_one_of(module, {"builtins", "__builtin__"})) return is_one_of(name, {"bytearray", "complex", "set"});
  return is_one_of(qualified_name, {"_codecs.encode", "collections.Counter", "collections.OrderedDict",
                                    "torch._tensor._rebuild_from_type_v2", "torch.nn.parameter.Parameter",
                                    "torch.serialization._get_layout", "torch.storage.TypedStorage",
                                    "torch.storage.UntypedStorage"});
}

}  // namespace ckpt
