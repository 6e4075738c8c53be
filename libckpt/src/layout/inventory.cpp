#include "layout/inventory.h"

#include <algorithm>
#include <map>

#include "layout/ema_twins.h"
#include "layout/encodings.h"
#include "layout/recognise.h"
#include "model/graph.h"
#include "model/paths.h"
#include "model/views.h"
#include "support/strings.h"

namespace ckpt {
namespace {

class SectionIndex {
 public:
  explicit SectionIndex(std::vector<Section>& sections) : sections_(sections) {
    for (std::size_t index = 0; index < sections.size(); ++index)
      by_path_.try_emplace(sections[index].path, index);
  }

  std::size_t section_of(std::string_view path) {
    for (std::string_view above = path;;
         above = above.substr(0, contains(above, "/") ? above.rfind('/') : 0)) {
      if (const auto found = by_path_.find(above); found != by_path_.end()) return found->second;
      if (above.empty()) break;
    }
    const std::string top(path.substr(0, path.find('/')));
    sections_.push_back({.name = top, .role = Role::other, .path = top, .is_unidentified = true});
    return by_path_[top] = sections_.size() - 1;
  }

 private:
  std::vector<Section>& sections_;
  std::map<std::string, std::size_t, std::less<>> by_path_;
};

std::string name_within(const Section& section, std::string_view path) {
  path.remove_prefix(std::min(path.size(), section.path.empty() ? 0 : section.path.size() + 1));
  if (path.find_first_of("/~") == path.npos) return std::string(path);
  std::vector<std::string> keys = split_path(path);
  if (keys.size() > 1) {
    std::erase_if(
        keys, [](const std::string& key) { return is_one_of(key, {"_modules", "_parameters", "_buffers"}); });
  }
  return join(keys, ".");
}

/// `containers` run from a module down to the parent of the tensor at `path`.
bool is_in_state_dict_of_module(std::span<const Value> containers, const std::string& path) {
  if (containers.front().object()->type_name().starts_with("__torch__.")) return !contains(path, "@");
  while (containers.size() > 2 && containers[1].identity() == containers[0]["_modules"].identity())
    containers = containers.subspan(2);
  if (containers.size() < 2 || (containers.size() > 2 && containers[2].record())) return false;
  const Value& module = containers.front();
  if (containers[1].identity() == module["_parameters"].identity()) return true;
  if (containers[1].identity() != module["_buffers"].identity()) return false;
  const Sequence* transient = module["_non_persistent_buffers_set"].sequence();
  return !transient || std::ranges::none_of(transient->items, [&](const Value& name) {
    return name.text() == last_part(path, "/");
  });
}

/// Names the weights as one state dict of them all would. A framework's own keep their bare names, and so
/// does a network that has no other at its own depth.
void add_name_prefixes(Inventory& inventory) {
  std::vector<Section>& sections = inventory.layout.sections;
  const auto depth_of = [](const Section& section) {
    return section.path.empty() ? 0 : 1 + std::ranges::count(section.path, '/');
  };
  std::vector<const Section*> networks;
  std::vector<bool> is_listed(sections.size());
  for (const NamedTensor& named : inventory.tensors) {
    if (!named.is_weight() || named.name.empty() || is_listed[named.section]) continue;
    is_listed[named.section] = true;
    networks.push_back(&sections[named.section]);
  }
  std::ranges::stable_sort(networks, {}, [&](const Section* section) { return depth_of(*section); });
  const bool has_main =
      networks.size() == 1 || (networks.size() > 1 && depth_of(*networks[0]) < depth_of(*networks[1]));
  const Section* main = !inventory.layout.framework->weights.empty() ? inventory.layout.first(Role::weights)
                        : has_main                                   ? networks.front()
                                                                     : nullptr;
  for (Section& section : sections) {
    const bool is_in_main = main && section.path == main->path;
    if (!is_in_main && !section.path.empty()) section.name_prefix = join(split_path(section.path), ".") + '.';
    section.name_prefix += section.key_prefix;
  }
  for (NamedTensor& named : inventory.tensors) {
    const Section& section = sections[named.section];
    named.is_model = section.is_model();
    if (!named.is_weight() || section.name_prefix.empty()) continue;
    named.name.insert(0, section.name_prefix, 0, section.name_prefix.size() - (named.name.empty() ? 1 : 0));
  }
}

}  // namespace

bool NamedTensor::matches(const std::string& glob) const {
  return matches_glob(glob, path) || matches_glob(glob, name);
}

std::string NamedTensor::dtype_name() const {
  return logical ? logical->dtype : std::string(name_of(tensor().dtype));
}

std::uint64_t NamedTensor::parameters() const {
  if (form == Form::attribute || (form == Form::scales && last_part(name, ".") != "bias")) return 0;
  return element_count(shape());
}

Inventory take_inventory(const Checkpoint& checkpoint) {
  return blaming(checkpoint.source.path, [&] {
    Inventory inventory{detect_layout(checkpoint)};
    std::vector<Section>& sections = inventory.layout.sections;
    SectionIndex index(sections);
    Subclasses subclasses;
    for_each_tensor(
        checkpoint.root, [&](const std::string& path, const Value& value, std::span<const Value> ancestors) {
          const std::size_t position = index.section_of(path);
          const Section& section = sections[position];
          NamedTensor named{path, name_within(section, path), value, position, section.role};
          const std::size_t above = section.path.empty() ? 0 : std::ranges::count(section.path, '/') + 1;
          const auto within = ancestors.subspan(std::min(above, ancestors.size()));
          if (!within.empty() && std::ranges::all_of(within, is_mapping)) {
            named.state_dict = ancestors.back().fields();
          } else {
            const auto module = std::ranges::find_if(ancestors, is_module);
            named.in_module = module != ancestors.end();
            if (named.in_module && !is_in_state_dict_of_module({module, ancestors.end()}, path))
              named.form = Form::attribute;
            // TorchScript is only ever written as a state dict.
            if (checkpoint.source.format == "torchscript") named.in_module = false;
            subclasses.note(named, inventory.tensors.size(), ancestors);
          }
          inventory.tensors.push_back(std::move(named));
        });
    // Freezing turns a TorchScript module's parameters into constants.
    if (std::ranges::all_of(inventory.tensors,
                            [](const NamedTensor& named) { return named.form == Form::attribute; }))
      for (NamedTensor& named : inventory.tensors)
        if (named.path.starts_with("@constants/")) named.form = Form::dense;
    subclasses.name_their_parts(inventory.tensors);
    find_emas(inventory);
    add_name_prefixes(inventory);
    find_forms(inventory, checkpoint.source);
    return inventory;
  });
}

std::optional<DType> main_dtype(const Inventory& inventory, std::size_t least_size) {
  std::map<DType, std::uint64_t> elements;
  for (const NamedTensor& named : inventory.tensors) {
    const Tensor& tensor = named.tensor();
    if (named.is_weight() && named.form != Form::codes && named.form != Form::scales &&
        is_floating(tensor.dtype) && size_of(tensor.dtype) >= least_size)
      elements[tensor.dtype] += tensor.element_count();
  }
  if (elements.empty()) return std::nullopt;
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

std::string module_of(std::string_view name) {
  std::size_t end = 0;
  for (const std::string_view part : split(name, ".")) {
    end += part.size() + 1;
    if (parse_integer(part)) return std::string(name.substr(0, end - 1));
  }
  return std::string(name.substr(0, name.rfind('.')));
}

}  // namespace ckpt
