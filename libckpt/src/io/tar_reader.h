#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ckpt/tensor.h"

namespace ckpt {

inline bool starts_like_tar(std::string_view head) {
  return head.size() >= 262 && head.substr(257, 5) == "ustar";
}

/// The files of an uncompressed tar archive, by name. A link has the bytes of the file that it leads to, or
/// null.
std::map<std::string, StoragePtr> read_tar(const StoragePtr& archive);

}  // namespace ckpt
