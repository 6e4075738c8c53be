#include <filesystem>
#include <unordered_map>

#include "ckpt/value.h"
#include "model/graph.h"
#include "model/numpy.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_bag_of_attributes(const std::string& type) {
  return is_one_of(type, {"argparse.Namespace", "types.SimpleNamespace", "jsonargparse.namespace.Namespace",
                          "jsonargparse._namespace.Namespace"});
}

/// Dict subclasses that only add attribute access or defaults.
bool is_dict_in_disguise(const std::string& type) {
  return is_one_of(last_part(type, "."), {"defaultdict", "AttributeDict", "AttrDict", "EasyDict", "CfgNode"});
}

/// Enums are pickled as `Class(value)`, as any one-argument call is. Only fairseq's can be told by name.
bool is_fairseq_choice(const Object& object) {
  return object.type_name().starts_with("fairseq.dataclass.") && object.arguments.size() == 1 &&
         object.arguments[0].text() && object.state.is_none();
}

class Simplifier {
 public:
  Value simplify(const Value& value) {
    if (!is_container(value) || value.record()) return value;
    // Until it is finished, a value stands for itself, which ends any cycle.
    const auto [slot, is_new] = results_.try_emplace(value.identity(), value);
    Value& result = slot->second;
    if (is_new) {
      check_nesting(++depth_);
      result = convert(value);
      --depth_;
    }
    return result;
  }

 private:
  Dict simplify(const Dict& dict) {
    Dict copy;
    for (const auto& [key, value] : dict.entries) copy.entries.emplace_back(simplify(key), simplify(value));
    return copy;
  }

  Value convert(const Value& value) {
    if (const Dict* dict = value.dict()) return simplify(*dict);
    if (const Sequence* sequence = value.sequence()) {
      Sequence copy{sequence->kind};
      for (const Value& item : sequence->items) copy.items.push_back(simplify(item));
      return copy;
    }
    const Object& object = *value.object();
    const std::string type = object.type_name();
    if (type == "collections.OrderedDict") {
      // The class stays, since only it can carry a state dict's `_metadata`.
      return Object{
          .type = object.type, .entries = simplify(object.entries), .state = simplify(object.state)};
    }
    if (is_bag_of_attributes(type) || is_dict_in_disguise(type)) {
      return value.fields() ? simplify(*value.fields()) : Dict();
    }
    if (type.starts_with("omegaconf.") && value.fields()) {
      for (const char* payload : {"_content", "_val"}) {
        if (const Value* content = value.fields()->find(payload)) return simplify(*content);
      }
    }
    if (type.starts_with("pathlib.") && type.ends_with("Path")) {
      std::filesystem::path path;
      for (const Value& part : object.arguments) path /= part.text().value_or("");
      return path.string();
    }
    if (is_fairseq_choice(object)) return object.arguments[0];
    return numpy_scalar(object).value_or(value);
  }

  std::unordered_map<const void*, Value> results_;
  std::size_t depth_ = 0;
};

}  // namespace

Value plain(const Value& value) { return Simplifier().simplify(value); }

}  // namespace ckpt
