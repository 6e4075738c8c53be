#pragma once

// Transforms between the layouts of one model. Each is lazy, adds to the report, and throws with every reason
// why the other layout cannot express the model.

#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// The values of config.json's `model_type` that have a mapping.
std::vector<std::string> model_types();

/// From a Hugging Face folder to a fairseq checkpoint, with the folder's tokenizer and generation settings.
Rewrite to_fairseq(Rewrite draft);

/// fairseq_settings(), with the task that a model from to_fairseq() is meant for. fairseq itself is told a
/// plain task, under which it loads the model with no more than a dictionary.
Dict model_settings(const Value& root);

/// From a fairseq checkpoint to a state dict for transformers, with config.json as the metadata entry
/// `config`. save() does this itself for the format `huggingface`, and adds the tokenizer.
Rewrite to_huggingface(Rewrite draft);

/// Readies two checkpoints for diff(). If one is fairseq's and the other a Hugging Face folder, the folder is
/// mapped to fairseq's names. If one is an ONNX model, its weights get the other's names and axes; if
/// `quick`, without reading any. Returns what the user should know of that.
std::vector<std::string> align_layouts(Checkpoint& first, Checkpoint& second, bool quick = false,
                                       Progress& progress = Progress::unwatched());

}  // namespace ckpt
