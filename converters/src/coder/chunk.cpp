#include "coder/chunk.h"

#include "coder/differences.h"
#include "coder/planes.h"
#include "coder/zstd_frames.h"
#include "support/chunks.h"

namespace ckpt::coder {
namespace {

static_assert(chunk_size <= Scratch::capacity);

enum class Method : std::uint8_t { stored, zstd, planes, same, differences };

Bytes middle_of(Bytes values, std::size_t size) {
  return values.size() <= size ? values : values.subspan((values.size() - size) / 16 * 8, size);
}

/// Keeps the smallest of the codings that it is offered.
class Contest {
 public:
  Contest(std::string& best, std::size_t values) : best_(best), values_(values) { best_.clear(); }

  template <typename Append>
  void offer(Method method, Element element, const Append& append_body) {
    thread_local std::string rival;
    rival.clear();
    append(rival, method);
    append(rival, element);
    if (append_body(rival) && rival.size() < size()) best_.swap(rival);
  }

  std::size_t size() const { return best_.empty() ? values_ + chunk_overhead : best_.size(); }
  /// True if a coding to this share of the values' size would be the best so far.
  bool would_lose_to(double share) const {
    return share * static_cast<double>(values_) < static_cast<double>(size());
  }

 private:
  std::string& best_;
  std::size_t values_;
};

/// Masks, positions and padding repeat, which no table of frequencies sees.
bool may_repeat(const Contest& contest, Bytes values) {
  constexpr std::size_t least_frame = 32;
  if (contest.size() <= least_frame) return false;
  const Bytes sample = middle_of(values, 2048);
  std::string frame;
  append_zstd(frame, sample, -1);
  return contest.would_lose_to(1.1 * static_cast<double>(frame.size()) / static_cast<double>(sample.size()));
}

void offer_numbers(Contest& contest, Element element, Bytes values, Bytes reference) {
  const Scratch narrow_values;
  const Scratch narrow_reference;
  const std::size_t full_size = values.size();
  if (const auto half = narrow(element, values, narrow_values.bytes(0).data())) {
    convert(element, reference, *half, narrow_reference.bytes(0).data());
    values = narrow_values.bytes(values.size() / 2);
    reference = narrow_reference.bytes(reference.size() / 2);
    element = *half;
  }
  if (same_bytes(values, reference))
    return contest.offer(Method::same, element, [](std::string&) { return true; });
  if (!reference.empty()) {
    contest.offer(Method::differences, element,
                  [&](std::string& out) { return append_differences(out, element, values, reference); });
    const double kept = static_cast<double>(values.size()) / static_cast<double>(full_size);
    if (!contest.would_lose_to(0.98 * kept * share_in_planes(element, middle_of(values, 8192)))) return;
  }
  contest.offer(Method::planes, element, [&](std::string& out) {
    append_planes(out, element, values);
    return true;
  });
}

void decode_body(Method method, Element element, Fields& fields, Bytes reference, std::span<std::byte> out) {
  switch (method) {
    case Method::stored: std::memcpy(out.data(), fields.bytes(out.size()).data(), out.size()); return;
    case Method::zstd: return decode_zstd(fields.bytes(fields.rest().size()), out);
    case Method::planes: return take_planes(fields, element, out);
    case Method::same: std::memcpy(out.data(), reference.data(), out.size()); return;
    case Method::differences: return take_differences(fields, element, reference, out);
  }
  require(false, "a chunk has no known method");
}

}  // namespace

void encode_chunk(Element element, Bytes values, Bytes reference, std::string& out) {
  Contest contest(out, values.size());
  if (same_bytes(values, reference))
    return contest.offer(Method::same, element, [](std::string&) { return true; });
  if (element != Element::bytes) offer_numbers(contest, element, values, reference);
  if (element == Element::bytes || may_repeat(contest, values)) {
    contest.offer(Method::zstd, element, [&](std::string& frame) {
      append_zstd(frame, values, 3);
      return true;
    });
  }
  if (!out.empty()) return;
  append(out, Method::stored);
  append(out, element);
  append_bytes(out, values);
}

bool needs_reference(Bytes chunk) {
  const auto method = Fields(chunk).fixed<Method>();
  return method == Method::same || method == Method::differences;
}

void decode_chunk(Element element, Bytes chunk, Bytes reference, std::span<std::byte> out) {
  require(!needs_reference(chunk) || !reference.empty(), "a chunk refers to nothing");
  Fields fields(chunk);
  const auto method = fields.fixed<Method>();
  const Element coded = take_element(fields);
  if (coded == element) {
    decode_body(method, coded, fields, reference, out);
  } else {
    require(element == Element::float32 && can_convert(coded, element),
            "a chunk is of another type than its stream");
    const Scratch narrow_values;
    const Scratch narrow_reference;
    convert(element, reference, coded, narrow_reference.bytes(0).data());
    const std::span<std::byte> values = narrow_values.bytes(out.size() / 2);
    decode_body(method, coded, fields, narrow_reference.bytes(reference.size() / 2), values);
    convert(coded, values, element, out.data());
  }
  fields.finish();
}

}  // namespace ckpt::coder
