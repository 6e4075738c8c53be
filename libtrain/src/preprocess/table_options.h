#pragma once

#include <optional>

#include "options/option_group.h"
#include "preprocess/table_bin.h"

namespace ckpt::train {

/// Reads the flags that describe CSV and TSV files. None if they name no column: the input is plain text.
std::optional<TableRequest> configure_tables(const OptionGroup& in);

}  // namespace ckpt::train
