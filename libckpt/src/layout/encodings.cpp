#include "layout/encodings.h"

#include <algorithm>
#include <unordered_map>

#include "encodings/encoding.h"
#include "ggml/blocks.h"
#include "kernels/numbers.h"
#include "layout/conv1d.h"
#include "layout/recognise.h"
#include "model/meta.h"
#include "support/strings.h"

namespace ckpt {
namespace {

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

/// The tensors of one module, by their names within it.
using Members = std::vector<std::pair<std::string_view, NamedTensor*>>;

void find_codes(const Members& members, const Value& config, const Value& settings) {
  // No layer has more, and each member looks through all the others.
  constexpr std::size_t most_members = 64;
  const auto layer = std::make_shared<ModuleTensors>();
  if (members.size() <= most_members) {
    for (const auto& [key, named] : members) layer->emplace_back(key, named->value);
  }
  bool is_quantized_module = std::ranges::count(*layer, "zero_point", &ModuleTensors::value_type::first) > 0;
  for (const auto& [key, named] : members) {
    if (named->form == Form::dense) {
      const Codes codes{std::string(key), named->tensor(), layer, settings};
      if (std::optional<LogicalTensor> logical = identify(codes, is_conv1d(config, named->name))) {
        named->logical = std::make_shared<LogicalTensor>(std::move(*logical));
        named->form = Form::codes;
      }
    }
    // A container's own encodings keep their scales inside them.
    is_quantized_module |= named->form == Form::codes && named->record().encoding.empty();
  }
  for (const auto& [key, named] : members) {
    if (is_quantized_module && named->form == Form::dense) named->form = Form::scales;
  }
}

void find_quantized_modules(Inventory& inventory, const Source& source) {
  using Key = std::pair<std::size_t, std::string_view>;
  const auto hash = [](const Key& key) { return key.first ^ std::hash<std::string_view>()(key.second); };
  std::unordered_map<Key, Members, decltype(hash)> modules;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_model && hints_at_quantization(named))
      modules.try_emplace({named.section, owner_of(named.name)});
  }
  if (modules.empty()) return;
  for (NamedTensor& named : inventory.tensors) {
    const std::string_view owner = owner_of(named.name);
    if (const auto found = modules.find({named.section, owner}); found != modules.end())
      found->second.emplace_back(std::string_view(named.name).substr(owner.size()), &named);
  }
  const Value settings = quantization_settings(source);
  for (const auto& [key, members] : modules) find_codes(members, source.metadata["config"], settings);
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

bool is_quantization_file(const FolderFile& file) {
  return is_one_of(file.name, {"quantize_config.json", "quant_config.json", "quantization_config.json"});
}

Value quantization_settings(const Source& source) {
  if (Value settings = source.metadata["config"]["quantization_config"]; settings.fields()) return settings;
  const auto file = std::ranges::find_if(source.folder, is_quantization_file);
  return file == source.folder.end() ? Value() : file->json;
}

void find_forms(Inventory& inventory, const Source& source) {
  for (NamedTensor& named : inventory.tensors) {
    const TensorRecord& record = named.record();
    if (is_meta(record.tensor)) {
      named.form = Form::meta;
    } else if (!record.encoding.empty() || is_quantized(record.tensor.dtype)) {
      const bool is_packed = !record.encoding.empty();
      const std::string dtype = is_packed ? record.encoding : std::string(name_of(record.tensor.dtype));
      LogicalTensor logical{dtype, dtype, is_packed ? record.encoded_shape : record.tensor.shape};
      if (ggml::block_type_named(record.encoding))
        logical.decode = [blocks = named.value] { return ggml::decoded(*blocks.record()); };
      named.logical = std::make_shared<LogicalTensor>(std::move(logical));
      if (named.form != Form::attribute) named.form = Form::codes;
    } else if (named.form == Form::dense && named.role != Role::optimizer) {
      named.form = form_by_name(named, *inventory.layout.framework);
    }
  }
  find_quantized_modules(inventory, source);
}

}  // namespace ckpt
