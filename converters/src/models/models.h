#pragma once

#include "converters/models.h"
#include "models/mapping.h"

namespace ckpt {

/// Starts the mapping of a fairseq model to another side, which `target` names in errors. It first takes the
/// training state out of the draft, and maps a Hugging Face folder to fairseq's layout.
Mapping start_export(Rewrite& draft, std::string_view target);
/// Throws if the weights are of no structure that has a mapping.
Structure structure_of(const Mapping& mapping, std::string_view target);
/// Replaces the draft's graph, and credits the change in size.
void replace_root(Rewrite& draft, const Value& root);

/// to_huggingface(), which also returns the files that go beside the weights and config.json.
FileContents map_to_huggingface(Rewrite& draft);

}  // namespace ckpt
