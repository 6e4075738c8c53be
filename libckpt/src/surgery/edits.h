#pragma once

// The parts of `edit`. Each changes `draft.checkpoint`, a clone, in place.

#include "ckpt/surgery.h"

namespace ckpt {

void rename_weights(Rewrite& draft, const EditOptions& options);
void set_setting(Rewrite& draft, const std::string& key, const std::string& text);
void change_vocabulary(Rewrite& draft, const EditOptions& options, Progress& progress);

}  // namespace ckpt
