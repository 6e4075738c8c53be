#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "options/option_group.h"

namespace ckpt::train {

/// Undoes a way of marking subwords: fairseq's --post-process.
using PostProcess = std::function<std::string(std::string_view)>;

/// Declares a flag that names a PostProcess. The result is empty if the flag is absent.
PostProcess configure_post_process(const OptionGroup& in, std::string_view names, std::string_view help);

}  // namespace ckpt::train
