#pragma once

// What an export must know of a fairseq model's text.

#include <optional>
#include <string>

#include "models/mapping.h"
#include "tokenizers/huggingface.h"

namespace ckpt {

/// Sets the mapping's `text` and `specials`. fairseq's own checkpoints hold no vocabulary, so for those it
/// reads the dictionaries that lie beside the file, or in the data folder that it names.
void find_text(Mapping& mapping, const Checkpoint& checkpoint);

/// The names of the classes, from the settings or else from the data folder. None if they are unknown.
Value find_label_names(const Value& settings);

/// The special tokens that the task put around a model's sentences.
struct Framing {
  SentenceFormat source;
  /// What the decoder reads first, and what it is then made to write, if anything.
  std::string decoder_start = "</s>";
  std::optional<std::string> forced_first;
  /// What the caller must supply, because it differs among the model's directions. Empty if nothing.
  std::string left_to_caller;
};

Framing framing_of(const Value& settings, const std::optional<ModelText>& text);

}  // namespace ckpt
