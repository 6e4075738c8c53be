#include "torch/script_attributes.h"

#include <map>
#include <optional>
#include <set>

#include "model/graph.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// The parameters and buffers of each module class, by its name.
using StateNames = std::map<std::string, std::set<std::string, std::less<>>>;

/// Classes from before PyTorch 1.5 do not list their buffers, and are left out.
StateNames state_names_in(std::string_view code) {
  StateNames classes;
  std::string name;
  std::set<std::string, std::less<>> listed;
  for (const std::string_view line : split(code, "\n")) {
    if (line.starts_with("class ")) {
      name = line.substr(6, line.find_first_of("(:") - 6);
      listed.clear();
    }
    const bool lists_buffers = line.starts_with("  __buffers__ = [");
    if (!lists_buffers && !line.starts_with("  __parameters__ = [")) continue;
    const std::vector<std::string_view> parts = split(line, "\"");
    for (std::size_t quoted = 1; quoted < parts.size(); quoted += 2) listed.emplace(parts[quoted]);
    if (lists_buffers) classes[name] = listed;
  }
  return classes;
}

}  // namespace

void set_attributes_apart(const Value& root, const std::function<std::string(const std::string&)>& code_of) {
  std::vector<Value> instances;
  for_each_container(root, [&](const Value& value) {
    if (value.object() && value.object()->type.global() && value.object()->state.dict())
      instances.push_back(value);
  });
  const auto holders = tensor_holders(root);
  std::map<std::string, StateNames> modules;
  for (const Value& instance : instances) {
    const Global& type = *instance.object()->type.global();
    if (!modules.contains(type.module)) modules[type.module] = state_names_in(code_of(type.module));
    const auto state_names = modules[type.module].find(type.name);
    if (state_names == modules[type.module].end()) continue;
    Dict& fields = *instance.object()->state.dict();
    Dict attributes;
    std::erase_if(fields.entries, [&](const Dict::Entry& entry) {
      const auto& [key, value] = entry;
      // A typed list is pickled as a call, and a submodule is not.
      const bool is_instance =
          value.object() && value.object()->construction == Object::Construction::allocate;
      const bool is_attribute = (value.record() || (!is_instance && holders.contains(value.identity()))) &&
                                !state_names->second.contains(key.text().value_or(""));
      if (is_attribute) attributes.entries.push_back(entry);
      return is_attribute;
    });
    if (!attributes.entries.empty()) fields.set("@attributes", std::move(attributes));
  }
}

}  // namespace ckpt
