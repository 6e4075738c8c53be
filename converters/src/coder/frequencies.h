#pragma once

#include "coder/fields.h"
#include "coder/rans_kernels.h"

namespace ckpt::coder {

/// The bytes that an ideal coder would need for symbols with these counts.
double entropy_bytes(const Counts& counts);

/// Frequencies that sum to `slot_count`, in which each symbol that was counted has at least 1.
Counts normalized(const Counts& counts);

void append_frequencies(std::string& out, const Counts& frequencies);
/// Throws unless they sum to `slot_count` over the first `symbols`.
Counts take_frequencies(Fields& fields, std::size_t symbols);

/// The words and states that a decoder takes.
Bytes take_stack(Fields& fields);

}  // namespace ckpt::coder
