#pragma once

#include <string>
#include <vector>

#include "analysis/survey.h"

namespace ckpt {

using Findings = std::vector<Finding>;

/// Largest first.
Findings find_findings(const Survey& survey);

/// What only reading the tensors would tell.
std::vector<std::string> open_questions(const Survey& survey);

// Its parts. A finding gets its command from its `fix`, unless it brings one.

/// Copies, needless width and unreachable bytes.
void find_waste(const Survey& survey, Findings& findings);
/// The optimizer's state, and EMA copies.
void find_training_state(const Survey& survey, Findings& findings);
/// What ckpt keeps because it cannot know that nothing needs it: second models, logs, other formats.
void find_extras(const Survey& survey, Findings& findings);

}  // namespace ckpt
