#pragma once

#include <string>
#include <vector>

#include "analysis/survey.h"

namespace ckpt {

/// Largest first.
std::vector<Finding> find_findings(const Survey& survey);

/// What only reading the tensors would tell.
std::vector<std::string> open_questions(const Survey& survey);

}  // namespace ckpt
