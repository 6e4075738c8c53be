#include "pickle/long_strings.h"

#include "model/graph.h"
#include "model/storages.h"

namespace ckpt {

Value LongStrings::add(String::Kind kind, StoragePtr bytes) {
  Value stand_in = Global{"pickle", "long_string"};
  entries_.emplace(stand_in.identity(), Entry{kind, std::move(bytes), stand_in});
  return stand_in;
}

const LongStrings::Entry* LongStrings::find(const Value& stand_in) const {
  const auto found = entries_.find(stand_in.identity());
  return found == entries_.end() ? nullptr : &found->second;
}

void LongStrings::settle(Value& root) {
  if (entries_.empty()) return;
  const std::function<void(Value&)> load = [&](Value& value) {
    const auto found = entries_.find(value.identity());
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    if (entry.loaded.is_none()) entry.loaded = String{entry.kind, read_all(*entry.bytes)};
    value = entry.loaded;
  };
  load(root);
  for_each_container(root, [&](const Value& parent) { for_each_child(parent, load); });
  entries_ = {};
}

}  // namespace ckpt
