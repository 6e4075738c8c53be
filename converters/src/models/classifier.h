#pragma once

#include <string>

#include "models/mapping.h"

namespace ckpt {

/// Moves the classification head that transformers keeps below `prefix`, with the names of its classes.
/// False if the model has none. Of several in a fairseq checkpoint, it is the one that was trained last.
bool map_classifier(Mapping& mapping, const std::string& prefix);

}  // namespace ckpt
