#pragma once

#include <string>
#include <vector>

#include "analysis/survey.h"

namespace ckpt {

struct Disagreement {
  std::string message;
  std::vector<std::string> paths;
};

/// Where the settings say one thing and the tensors another.
std::vector<Disagreement> find_disagreements(const Survey& survey);

}  // namespace ckpt
