#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ckpt/fit.h"

namespace ckpt::cli {

/// The command line that failed, with the flags that settle what does not fit.
std::string command_that_fits(std::span<const std::string_view> words, const FitOptions& remedy);

/// What became of the names, a line for each kind.
void print_fitting(const Fitting& fitting);

}  // namespace ckpt::cli
