#include <algorithm>

#include "model/paths.h"
#include "rewrite/steps.h"

namespace ckpt {
namespace {

void remove_section(const Value& root, const Section& section) {
  if (!section.key_prefix.empty()) {
    const Value state_dict = root.at(section.path);
    if (!state_dict.fields()) return;  // it lay inside a section that has just gone
    std::erase_if(state_dict.fields()->entries, [&](const Dict::Entry& entry) {
      return entry.first.text().value_or("").starts_with(section.key_prefix);
    });
    return;
  }
  const std::size_t slash = section.path.rfind('/');
  const Value parent = root.at(slash == std::string::npos ? "" : section.path.substr(0, slash));
  const Value doomed = root.at(section.path);
  if (Sequence* list = parent.sequence()) {
    // Its neighbours keep their positions.
    std::ranges::replace_if(
        list->items, [&](const Value& item) { return item.identity() == doomed.identity(); }, Value());
  } else if (parent.fields()) {
    parent.fields()->erase(split_path(section.path).back());
  }
}

}  // namespace

bool drop_sections(Rewrite& draft, Role role) {
  const Inventory inventory = take_inventory(draft.checkpoint);
  if (!inventory.layout.first(role)) return false;
  if (std::ranges::none_of(inventory.tensors, &NamedTensor::is_weight)) {
    throw Error(
        "it holds optimizer state and no weights, so stripping would leave nothing; open the model's own "
        "file, or add --keep-optimizer");
  }
  for (const Section& section : inventory.layout.sections) {
    if (section.role != role) continue;
    remove_section(draft.checkpoint.root, section);
    if (!section.key_prefix.empty()) {
      draft.warnings.push_back("the state dict no longer has its " + section.key_prefix +
                               "* keys, so a model that expects them must load it with strict=False");
    }
  }
  return true;
}

}  // namespace ckpt
