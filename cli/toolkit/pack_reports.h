#pragma once

#include "converters/pack.h"
#include "invocation.h"

namespace ckpt::cli {

/// What `inspect` reports.
struct Inspected : Inspection {
  /// The pack that it was read from, or else, unless only metadata was read, about how large one would be.
  std::optional<PackSummary> pack;
  std::optional<std::uint64_t> estimated_packed_bytes;
};

void print_packing(const Inspected& inspected);

void print_text(const Inspected& inspection, const Invocation& invocation);
void print_text(const PackReport& report, const Invocation& invocation);
void print_text(const UnpackReport& report, const Invocation& invocation);

void print_json(const Inspected& inspection, const Invocation& invocation);
void print_json(const PackReport& report, const Invocation& invocation);
void print_json(const UnpackReport& report, const Invocation& invocation);

}  // namespace ckpt::cli
