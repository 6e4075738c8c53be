#pragma once

#include "ckpt/error.h"

namespace ckpt::cli {

/// Prints it on standard error, and on standard output too if the command line asks for JSON.
void report_failure(const Error& error, int argc, char** argv);

}  // namespace ckpt::cli
