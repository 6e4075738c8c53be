#include "runs/save_names.h"

#include <algorithm>
#include <vector>

#include "layout/numbered_name.h"
#include "support/strings.h"

namespace ckpt {
namespace {

constexpr std::string_view removal_ending = ".removed-by-ckpt";

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(split(lower, " .-_=0123456789"),
                             [&](std::string_view word) { return is_one_of(word, words); });
}

}  // namespace

bool is_surely_checkpoint_file(const std::string& name) {
  return name.ends_with(".pth.tar") || name.ends_with(".index.json") ||
         (contains(name, ".") && is_one_of(last_part(name, "."), {"pt", "pth", "ckpt", "th", "safetensors",
                                                                  "gguf", "keras", "ckpack"}));
}

bool may_be_checkpoint_file(const std::string& name) {
  if (name.starts_with('.')) return false;
  return is_surely_checkpoint_file(name) || name.ends_with(".bin") || name.ends_with(".h5") ||
         name.ends_with(".hdf5") ||
         (is_one_of(last_part(name, "."), {"npz", "tar", "pkl"}) && speaks_of_model(name));
}

bool speaks_of_model(std::string_view name) {
  return has_word(name, {"model", "checkpoint", "ckpt", "weights", "params", "epoch", "step"});
}

bool names_save_folder(std::string_view name) {
  const std::string label = replace_all(replace_all(parse_numbered_name(name).pattern, "-", ""), "_", "");
  return is_one_of(label, {"checkpoint#", "ckpt#", "step#", "globalstep#", "iter#", "epoch#"});
}

bool says_best(std::string_view name) { return has_word(name, {"best"}); }

bool says_last(std::string_view name) { return has_word(name, {"last", "latest"}); }

bool says_only_best_or_last(std::string_view name) {
  const std::string stem = lower_case(name.substr(0, name.find('.')));
  return says_best(stem) != says_last(stem) &&
         std::ranges::all_of(split(stem, "-_"), [](std::string_view word) {
           return is_one_of(word, {"best", "last", "latest", "model", "checkpoint", "ckpt", "weights"});
         });
}

std::string removal_name_for(const std::string& name) { return '.' + name + std::string(removal_ending); }

bool is_removal_name(std::string_view name) {
  return name.starts_with('.') && name.ends_with(removal_ending);
}

}  // namespace ckpt
