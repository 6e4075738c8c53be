#pragma once

#include <map>
#include <string>

#include "train/train.h"

namespace ckpt::train {

using Variables = std::map<std::string, std::string>;

/// Any ranks that it starts get `for_ranks` in their environment.
TrainResult train(const Settings& settings, Host& host, const Variables& for_ranks);

}  // namespace ckpt::train
