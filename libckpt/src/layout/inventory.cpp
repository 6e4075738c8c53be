#include "layout/inventory.h"

#include <algorithm>
#include <map>

#include "model/graph.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

class SectionIndex {
 public:
  explicit SectionIndex(std::vector<Section>& sections) : sections_(sections) {
    for (std::size_t index = 0; index < sections.size(); ++index) {
      if (sections[index].key_prefix.empty()) {
        by_path_.try_emplace(sections[index].path, index);
      } else {
        prefixed_ = index;
      }
    }
  }

  std::size_t section_of(std::string_view path) {
    if (prefixed_ &&
        path.starts_with(join_path(sections_[*prefixed_].path, sections_[*prefixed_].key_prefix))) {
      return *prefixed_;
    }
    for (std::string_view above = path;;
         above = above.substr(0, contains(above, "/") ? above.rfind('/') : 0)) {
      if (const auto found = by_path_.find(above); found != by_path_.end()) return found->second;
      if (above.empty()) break;
    }
    const std::string top(path.substr(0, path.find('/')));
    sections_.push_back({top, Role::other, top});
    return by_path_[top] = sections_.size() - 1;
  }

 private:
  std::vector<Section>& sections_;
  std::map<std::string, std::size_t, std::less<>> by_path_;
  std::optional<std::size_t> prefixed_;
};

std::string name_within(const Section& section, std::string_view path) {
  path.remove_prefix(std::min(path.size(), join_path(section.path, section.key_prefix).size()));
  std::vector<std::string> keys = split_path(path);
  if (keys.size() > 1) {
    std::erase_if(
        keys, [](const std::string& key) { return is_one_of(key, {"_modules", "_parameters", "_buffers"}); });
  }
  return join(keys, ".");
}

}  // namespace

bool NamedTensor::matches(const std::string& glob) const {
  return matches_glob(glob, path) || matches_glob(glob, name);
}

std::string NamedTensor::dtype_name() const {
  return record().encoding.empty() ? std::string(name_of(tensor().dtype)) : record().encoding;
}

Inventory take_inventory(const Checkpoint& checkpoint) {
  return blaming(checkpoint.source.path, [&] {
    Inventory inventory{detect_layout(checkpoint)};
    std::vector<Section>& sections = inventory.layout.sections;
    const bool several_models = std::ranges::count(sections, Role::weights, &Section::role) > 1;
    SectionIndex index(sections);
    for_each_tensor(
        checkpoint.root, [&](const std::string& path, const Value& value, std::span<const Value> ancestors) {
          const std::size_t position = index.section_of(path);
          const Section& section = sections[position];
          NamedTensor named{path, name_within(section, path), value, position, section.role};
          if (several_models && named.is_weight()) named.name = section.name + '.' + named.name;
          const std::size_t above = section.path.empty() ? 0 : std::ranges::count(section.path, '/') + 1;
          if (above < ancestors.size() && std::ranges::all_of(ancestors.subspan(above), is_mapping)) {
            named.state_dict = ancestors.back().fields();
          }
          inventory.tensors.push_back(std::move(named));
        });
    return inventory;
  });
}

std::optional<DType> main_dtype(const Inventory& inventory, std::size_t least_size) {
  std::map<DType, std::uint64_t> elements;
  for (const NamedTensor& named : inventory.tensors) {
    const Tensor& tensor = named.tensor();
    if (named.is_weight() && is_floating(tensor.dtype) && size_of(tensor.dtype) >= least_size)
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
