#include "export/output_name.h"

#include "converters/formats.h"

namespace ckpt::gui {

OutputName::OutputName(const ExportInput& input) {
  if (!input.document) {
    stem_ = (std::filesystem::absolute(input.path) / "").lexically_normal().parent_path().string();
    return;
  }
  // The library knows where an output may go, and which extension keeps the format.
  constexpr std::string_view tag = "small";
  const std::string name = small_name_for(input.document->checkpoint().source).string();
  const std::size_t at = name.rfind(tag);
  stem_ = name.substr(0, at - 1);
  separator_ = name[at - 1];
  extension_ = name.substr(at + tag.size());
}

std::filesystem::path OutputName::tagged(std::string_view tag) const {
  return (stem_ + separator_).append(tag) + extension_;
}

std::filesystem::path OutputName::packed() const { return stem_ + ".ckpack"; }

std::filesystem::path OutputName::with_extension(std::filesystem::path path,
                                                 std::string_view extension) const {
  const std::string old = path.extension().string();
  if (old == extension_ || std::ranges::count(output_formats(), old, &OutputFormat::extension) > 0)
    path.replace_extension();
  return path += extension;
}

}  // namespace ckpt::gui
