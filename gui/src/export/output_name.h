#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "document/document.h"

namespace ckpt::gui {

/// What an export starts from.
struct ExportInput {
  std::filesystem::path path;
  /// Null for a run, which can only be packed.
  DocumentPtr document;
};

/// The names that an export suggests: `model.small.pt` and `model.merged.pt`, or for a folder `model-small`.
class OutputName {
 public:
  explicit OutputName(const ExportInput& input);

  std::filesystem::path tagged(std::string_view tag) const;
  std::filesystem::path packed() const;
  /// The end of a folder's name, as in `model.small` or `llama-3.2`, is no extension to replace.
  std::filesystem::path with_extension(std::filesystem::path path, std::string_view extension) const;

 private:
  std::string stem_;
  char separator_ = '-';
  std::string extension_;
};

}  // namespace ckpt::gui
