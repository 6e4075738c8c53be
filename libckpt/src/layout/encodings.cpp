// The one table of the ways in which a state dict stores a weight as several tensors.

#include "layout/encodings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "kernels/numbers.h"
#include "layout/recognise.h"
#include "model/meta.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The tensors of one module, by their names within it.
class Module {
 public:
  std::vector<std::pair<std::string_view, NamedTensor*>> members;

  const Tensor* find(const char* glob) const {
    const auto found = std::ranges::find_if(
        members, [&](const auto& member) { return matches_glob(glob, std::string(member.first)); });
    return found == members.end() ? nullptr : &found->second->tensor();
  }
};

/// A tensor that may hold codes, with all that could tell.
struct Codes {
  std::string_view key;
  const Tensor& tensor;
  const Module& module;
  /// config.json's `quantization_config`.
  const Value& settings;

  std::string dtype() const { return std::string(name_of(tensor.dtype)); }

  /// The shape of the values, of which each element of the last dimension packs `count`.
  Shape unpacked(std::int64_t count) const {
    Shape shape = tensor.shape;
    if (!shape.empty()) shape.back() = static_cast<std::int64_t>(checked_multiply(shape.back(), count));
    return shape;
  }

  /// The bits that are stored for each of so many values.
  std::string integer_type(const Shape& shape) const {
    return fmt::format("int{}", 8 * tensor.byte_count() / std::max<std::uint64_t>(element_count(shape), 1));
  }
};

using Decoded = std::optional<LogicalTensor>;

bool is_matrix(const Tensor* tensor) {
  return tensor && tensor->shape.size() == 2 && tensor->element_count() > 0;
}

/// bitsandbytes keeps the shape in a small tensor of JSON text.
std::optional<Shape> shape_in_quant_state(const Tensor& state) {
  constexpr std::uint64_t longest = 4096;
  if (state.byte_count() > longest) return std::nullopt;
  const std::string json = read_all(*values_of(state));
  const std::size_t open = json.find('[', json.find("\"shape\""));
  if (open == json.npos) return std::nullopt;
  const std::string lengths = replace_all(json.substr(open + 1, json.find(']', open) - open - 1), " ", "");
  Shape shape;
  for (const std::string_view length : split(lengths, ","))
    shape.push_back(parse_integer(length).value_or(0));
  return shape;
}

Decoded bitsandbytes_4bit(const Codes& codes) {
  const Tensor* state = codes.module.find("weight.quant_state.bitsandbytes__*");
  const bool is_declared = codes.settings["load_in_4bit"].boolean() == true &&
                           codes.tensor.dtype == DType::uint8 && is_matrix(&codes.tensor) &&
                           codes.tensor.shape[1] == 1;
  if (codes.key != "weight" || (!state && !is_declared)) return std::nullopt;
  const Shape flat = {static_cast<std::int64_t>(checked_multiply(codes.tensor.byte_count(), 2))};
  return LogicalTensor{"bitsandbytes", codes.module.find("*__fp4") ? "fp4" : "nf4",
                       state ? shape_in_quant_state(*state).value_or(flat) : flat};
}

/// GPTQ packs each column of the transposed weight into int32s, and AWQ each row.
Decoded gptq_or_awq(const Codes& codes) {
  if (codes.key != "qweight") return std::nullopt;
  const Tensor* scales = codes.module.find("scales");
  if (!is_matrix(scales) || !is_matrix(&codes.tensor))
    return LogicalTensor{"packed integers", codes.dtype(), codes.tensor.shape};
  const Shape& packed = codes.tensor.shape;
  const std::int64_t outputs = scales->shape[1];
  if (packed[1] != outputs) {
    const Shape shape = {outputs, packed[0]};
    return LogicalTensor{"AWQ", codes.integer_type(shape), shape};
  }
  const Tensor* zeros = codes.module.find("qzeros");
  const std::int64_t bits = is_matrix(zeros)
                                ? static_cast<std::int64_t>(checked_multiply(zeros->shape[1], 32)) / outputs
                                : codes.settings["bits"].integer().value_or(4);
  const Shape shape = {
      outputs, static_cast<std::int64_t>(checked_multiply(packed[0], 32)) / std::max<std::int64_t>(bits, 1)};
  return LogicalTensor{"GPTQ", codes.integer_type(shape), shape};
}

Decoded compressed_tensors(const Codes& codes) {
  if (codes.key != "weight_packed") return std::nullopt;
  const Tensor* lengths = codes.module.find("weight_shape");
  if (!lengths || lengths->element_count() > max_dimensions || !can_decode(lengths->dtype)) {
    if (codes.tensor.dtype == DType::uint8)
      return LogicalTensor{"compressed-tensors", "fp4", codes.unpacked(2)};
    return LogicalTensor{"compressed-tensors", codes.dtype(), codes.tensor.shape};
  }
  Shape shape;
  for (std::uint64_t axis = 0; axis < lengths->element_count(); ++axis)
    shape.push_back(value_at(*lengths, axis).integer().value_or(0));
  return LogicalTensor{"compressed-tensors", codes.integer_type(shape), shape};
}

/// Blocks of 32 values in 16 bytes, as gpt-oss stores its experts.
Decoded mxfp4(const Codes& codes) {
  if (!codes.key.ends_with("blocks") || codes.tensor.dtype != DType::uint8 || codes.tensor.shape.size() < 3 ||
      !codes.module.find("*scales"))
    return std::nullopt;
  Shape shape = codes.unpacked(2);
  const std::int64_t block = shape.back();
  shape.pop_back();
  shape.back() = static_cast<std::int64_t>(checked_multiply(shape.back(), block));
  return LogicalTensor{"MXFP4", "fp4", shape};
}

Decoded mlx(const Codes& codes) {
  if (codes.key != "weight" || codes.tensor.dtype != DType::uint32 || !codes.module.find("scales"))
    return std::nullopt;
  const Shape shape =
      codes.unpacked(32 / std::clamp<std::int64_t>(codes.settings["bits"].integer().value_or(4), 1, 32));
  return LogicalTensor{"MLX", codes.integer_type(shape), shape};
}

/// One code for each value: int8 or fp8 with scales, as bitsandbytes, compressed-tensors and torchao write.
Decoded scaled(const Codes& codes) {
  const DType dtype = codes.tensor.dtype;
  if (codes.tensor.shape.size() < 2 || can_encode(dtype) || is_complex(dtype) || dtype == DType::boolean ||
      contains(codes.key, "scale") || contains(codes.key, "zero"))
    return std::nullopt;
  const bool has_scales = codes.module.find("*scale*") || codes.module.find("SCB") || codes.settings.fields();
  // Integers cannot be trained, so an integer weight is quantized even where its scales are not in sight.
  const bool is_codes = is_floating(dtype)
                            ? has_scales
                            : is_one_of(codes.key, {"weight", "weight._data", "W_q"}) ||
                                  codes.key.ends_with("qdata") || (has_scales && size_of(dtype) == 1);
  if (!is_codes) return std::nullopt;
  return LogicalTensor{codes.module.find("SCB") ? "bitsandbytes" : "scaled " + codes.dtype(), codes.dtype(),
                       codes.tensor.shape};
}

constexpr std::array encodings = {bitsandbytes_4bit, gptq_or_awq, compressed_tensors, mxfp4, mlx, scaled};

/// Up to the tensor's own key. What a quantizer adds to a weight, as in `fc.weight.absmax`, is the module's.
std::string_view owner_of(std::string_view name) {
  for (const std::string_view own_key : {"_packed_params", "weight."}) {
    const std::size_t found = name.find(own_key);
    if (found != name.npos && (found == 0 || name[found - 1] == '.')) return name.substr(0, found);
  }
  return name.substr(0, name.rfind('.') + 1);
}

/// The cheap test that spares an ordinary model the search.
bool hints_at_quantization(const NamedTensor& named) {
  const Tensor& tensor = named.tensor();
  return !can_encode(tensor.dtype) &&
         (tensor.shape.size() >= 2 || named.form == Form::codes || contains(named.name, "quant_state") ||
          named.name.ends_with("zero_point"));
}

void find_quantized_modules(Inventory& inventory, const Value& settings) {
  using Key = std::pair<std::size_t, std::string_view>;
  const auto hash = [](const Key& key) { return key.first ^ std::hash<std::string_view>()(key.second); };
  std::unordered_map<Key, Module, decltype(hash)> modules;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_model && hints_at_quantization(named))
      modules.try_emplace({named.section, owner_of(named.name)});
  }
  if (modules.empty()) return;
  for (NamedTensor& named : inventory.tensors) {
    const std::string_view owner = owner_of(named.name);
    if (const auto found = modules.find({named.section, owner}); found != modules.end())
      found->second.members.emplace_back(std::string_view(named.name).substr(owner.size()), &named);
  }
  for (const auto& [key, module] : modules) {
    // No layer has more, and each member looks through all the others.
    constexpr std::size_t most_members = 64;
    const Module none;
    const Module& layer = module.members.size() <= most_members ? module : none;
    bool is_quantized_module = layer.find("zero_point") != nullptr;
    for (const auto& [name, named] : module.members) {
      for (const auto decode : encodings) {
        if (named->form != Form::dense) break;
        if (Decoded logical = decode({name, named->tensor(), layer, settings})) {
          named->logical = std::make_shared<LogicalTensor>(std::move(*logical));
          named->form = Form::codes;
        }
      }
      // A container's own encodings keep their scales inside them.
      is_quantized_module |= named->form == Form::codes && named->record().encoding.empty();
    }
    for (const auto& [name, named] : module.members) {
      if (is_quantized_module && named->form == Form::dense) named->form = Form::scales;
    }
  }
}

Form form_by_name(const NamedTensor& named, const Framework& framework) {
  if (framework.is_placeholder && framework.is_placeholder(named.name)) return Form::placeholder;
  if (framework.is_version && framework.is_version(named.name)) return Form::version;
  if (contains(named.path, "@quantizer")) return Form::scales;
  const std::string_view name = named.name;
  if (last_part(name, "._") == "mask") return Form::mask;
  if (named.shape().size() != 1) return Form::dense;
  // weight_norm has a `weight_v` too, but that is as large as the weight.
  const bool is_parametrization =
      contains(name, "parametrizations.") && is_one_of(last_part(name, "."), {"_u", "_v"});
  return is_parametrization || is_one_of(last_part(name, "."), {"weight_u", "weight_v"})
             ? Form::spectral_vector
             : Form::dense;
}

bool is_call_of(const Value& value, std::string_view function) {
  return value.object() && value.object()->type.global() &&
         value.object()->type.global()->name.starts_with(function);
}

}  // namespace

void Subclasses::note(NamedTensor& named, std::size_t index, std::span<const Value> ancestors) {
  if (named.form != Form::dense) return;
  const auto outermost =
      std::ranges::find_if(ancestors, [](const Value& above) { return above.object() && is_tensor(above); });
  if (outermost == ancestors.end()) return;
  if (is_call_of(*outermost, "_rebuild_sparse_tensor")) named.form = Form::sparse;
  const Object* call = outermost->object();
  const std::size_t inside = named.name.find("@args.");
  if (!is_call_of(*outermost, "_rebuild_from_type") || call->arguments.size() < 3 ||
      inside == std::string::npos)
    return;
  const std::string name = named.name.substr(0, std::max<std::size_t>(inside, 1) - 1);
  if (instances_.empty() || instances_.back().call != call || instances_.back().name != name)
    instances_.push_back({call, name});
  instances_.back().parts.push_back(index);
}

void Subclasses::name_their_parts(std::vector<NamedTensor>& tensors) const {
  for (const auto& [call, name, parts] : instances_) {
    NamedTensor& values = tensors[*std::ranges::max_element(parts, {}, [&](std::size_t part) {
      return std::pair(tensors[part].name.ends_with("._local_tensor"), tensors[part].tensor().byte_count());
    })];
    // The call is (rebuild, class, (class, dtype, size, ...), state), and a torch.Size is a call on a tuple.
    const Value size = call->arguments[2]["2"];
    Shape shape;
    for_each_member(
        size.object() && !size.object()->arguments.empty() ? size.object()->arguments[0] : size,
        [&](const std::string&, const Value& length) { shape.push_back(length.integer().value_or(0)); });
    const std::string type =
        call->arguments[1].global() ? call->arguments[1].global()->name : "a tensor subclass";
    const bool is_distributed = is_one_of(type, {"DTensor", "ShardedTensor"});
    for (const std::size_t part : parts) {
      tensors[part].form = Form::scales;
      tensors[part].name = name + '.' + std::string(last_part(tensors[part].name, "."));
    }
    values.name = name;
    values.form = !is_distributed                  ? Form::codes
                  : values.tensor().shape == shape ? Form::wrapped
                                                   : Form::shard;
    values.logical =
        std::make_shared<LogicalTensor>(LogicalTensor{type, values.dtype_name(), std::move(shape)});
  }
}

void find_forms(Inventory& inventory, const Value& config) {
  for (NamedTensor& named : inventory.tensors) {
    const TensorRecord& record = named.record();
    if (is_meta(record.tensor)) {
      named.form = Form::meta;
    } else if (!record.encoding.empty() || is_quantized(record.tensor.dtype)) {
      const bool is_packed = !record.encoding.empty();
      const std::string dtype = is_packed ? record.encoding : std::string(name_of(record.tensor.dtype));
      named.logical = std::make_shared<LogicalTensor>(
          LogicalTensor{dtype, dtype, is_packed ? record.encoded_shape : record.tensor.shape});
      if (named.form != Form::attribute) named.form = Form::codes;
    } else if (named.form == Form::dense && named.role != Role::optimizer) {
      named.form = form_by_name(named, *inventory.layout.framework);
    }
  }
  find_quantized_modules(inventory, config["quantization_config"]);
}

}  // namespace ckpt
