#pragma once

#include "command_line.h"
#include "converters/runs.h"

namespace ckpt::cli {

/// `--metric`, `--maximize`, `--minimize` and `--order`.
std::vector<CLI::Option*> add_run_flags(CLI::App& app, RunOptions& options);

}  // namespace ckpt::cli
