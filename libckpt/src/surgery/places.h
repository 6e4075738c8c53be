#pragma once

// Where the paths that ckpt prints lead to, so that an edit can take them back.

#include <functional>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// One tree of a checkpoint's values: the root, `@metadata`, `@parents/0`, or a copy of a folder's file.
struct EditPlace {
  /// What its values' paths start with. Empty for the root.
  std::string path;
  Value root;
  bool is_file = false;
  /// Owns `root`, in a file of tensors.
  std::shared_ptr<const Checkpoint> checkpoint{};

  /// True if `inner` is the path of something in it, which no path is of the root alone.
  bool holds(std::string_view inner) const { return !path.empty() && inner.starts_with(path + '/'); }
};

/// The root first. Of a folder's files, those that are chosen and that ckpt can write.
std::vector<EditPlace> places_of(const Rewrite& draft,
                                 const std::function<bool(const FolderFile&)>& is_chosen);

/// Makes the output have what was changed in a place.
void keep_changes(Rewrite& draft, const EditPlace& place);

/// Visits what `node` holds, each by its path from `node`, and removes those for which `visit` returns true.
/// An item of a list leaves None behind, so that its neighbours keep their positions.
void visit_slots(const Value& node, const std::function<bool(const std::string&, Value&)>& visit);

bool is_omegaconf(const Value& value);

/// What a setting's slot holds. OmegaConf keeps that one level down.
Value& held_in(Value& slot);

/// Visits each dict of the model's settings, at any depth: under the root's keys for them, in config.json and
/// in generation_config.json. `change` returns true if it has changed the dict.
void change_settings(Rewrite& draft,
                     const std::function<bool(const std::string& path, Dict& settings)>& change);

}  // namespace ckpt
