#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <vector>

#include "ckpt/error.h"
#include "options/option_group.h"

namespace ckpt::train {

/// The message of the Error that `work` throws.
inline std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

/// Options that hold `arguments`, which may be any of the flags that `declare` declares.
inline Options options_with(const std::vector<std::string>& arguments,
                            const std::function<void(Options&)>& declare) {
  Options catalogue = Options::catalogue();
  declare(catalogue);
  return Options(CommandLine(arguments, catalogue.declarations()));
}

}  // namespace ckpt::train
