#include "document/tensor_list.h"

#include "ckpt/text.h"

namespace ckpt::gui {

const TensorRow& TensorList::add(const TensorInfo& info, const Value& record) {
  const std::string_view path = keep(info.path);
  rows_.push_back({
      .path = path,
      .name = path.ends_with(info.name) ? path.substr(path.size() - info.name.size()) : keep(info.name),
      .tied_to = keep(info.tied_to),
      .type = &*types_.insert({info.dtype, info.shape, format_shape(info.shape), info.device}).first,
      .bytes = info.bytes,
      .section = static_cast<std::uint32_t>(info.section),
      .holds_values = info.values.storage != nullptr,
      .record = record,
  });
  return rows_.back();
}

std::string_view TensorList::keep(std::string_view text) {
  if (text.empty()) return {};
  auto* copy = static_cast<char*>(texts_.allocate(text.size(), 1));
  return {copy, text.copy(copy, text.size())};
}

}  // namespace ckpt::gui
