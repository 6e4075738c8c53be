#pragma once

#include "document/comparison.h"
#include "support/table.h"

namespace ckpt::gui {

Table* make_tensor_table();
/// The comparison's `tensors`, or its `changed` ones.
Table::Rows tensor_rows(const ComparisonPtr& comparison, bool with_unchanged);

Table* make_setting_table();
/// The settings, and then the other values that are no tensors.
Table::Rows setting_rows(const ComparisonPtr& comparison);

}  // namespace ckpt::gui
