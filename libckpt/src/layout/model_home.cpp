#include "layout/model_home.h"

#include <algorithm>

#include "layout/folder_inventory.h"
#include "support/strings.h"

namespace ckpt {

std::optional<std::string> home_of_model(const Source& source) {
  if (is_model_tree(source)) return "";
  const FolderFile* shard = main_file(source);
  const bool has_config = is_one_of(source.format, {"dtensor", "dcp"}) && source.metadata["config"].dict();
  if (!shard || (!has_config && source.format != "llama")) return std::nullopt;
  const std::string home = shard->name.substr(0, shard->name.rfind('/') + 1);
  const bool has_own =
      std::ranges::count(source.folder, home + "huggingface/config.json", &FolderFile::name) > 0;
  return has_config && has_own ? home + "huggingface/" : home;
}

}  // namespace ckpt
