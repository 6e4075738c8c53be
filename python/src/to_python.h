#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "ckpt/value.h"

namespace ckpt::python {

/// Python's own containers and numbers, and the classes of ckpt/_values.py and ckpt/_tensor.py, with the
/// graph's identities and cycles. Each tensor passes through `convert`, unless that is None.
nanobind::object to_python(const Value& root, nanobind::handle convert);

nanobind::tuple to_tuple(const Shape& shape);

/// Bytes that are not UTF-8 become `\xNN`, as in a report.
nanobind::str to_message(std::string_view text);

}  // namespace ckpt::python
