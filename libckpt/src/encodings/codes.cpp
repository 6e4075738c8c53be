#include <fmt/format.h>

#include <algorithm>

#include "encodings/encoding.h"
#include "kernels/numbers.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {

const Tensor* Codes::find(const std::string& glob) const {
  const auto found =
      std::ranges::find_if(*module, [&](const auto& member) { return matches_glob(glob, member.first); });
  return found == module->end() ? nullptr : found->second.tensor();
}

const Tensor& Codes::need(const std::string& glob, std::optional<std::uint64_t> count) const {
  const Tensor* part = find(glob);
  if (!part) throw AbsentPart("it lacks its " + glob);
  if (!can_decode(part->dtype)) throw Error(fmt::format("its {} is {}", glob, name_of(part->dtype)));
  if (count && part->element_count() != *count)
    throw Error(fmt::format("its {} has {} values where {} are needed", glob, part->element_count(), *count));
  return *part;
}

Shape Codes::unpacked(std::int64_t count) const {
  Shape shape = tensor.shape;
  if (!shape.empty()) shape.back() = static_cast<std::int64_t>(checked_multiply(shape.back(), count));
  return shape;
}

std::string Codes::integer_type(const Shape& shape) const {
  return fmt::format("int{}", 8 * tensor.byte_count() / std::max<std::uint64_t>(element_count(shape), 1));
}

std::string Codes::method() const { return lower_case(settings["quant_method"].text().value_or("")); }

void Codes::need_method(std::initializer_list<std::string_view> methods) const {
  if (!method().empty() && !is_one_of(method(), methods))
    throw Error("its quant_method is " + method() + ", which ckpt has no decoder for");
}

}  // namespace ckpt
