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

/// From a Hugging Face folder to GGUF's tensors, with its keys and the tokenizer as the metadata. save() does
/// this itself for the format `gguf`.
Rewrite to_gguf(Rewrite draft);

/// Readies two checkpoints for diff(). If one is a Hugging Face folder and the other is fairseq's or GGUF,
/// the folder is mapped to the other's names. Returns what the user should know of that.
std::vector<std::string> align_layouts(Checkpoint& first, Checkpoint& second);

}  // namespace ckpt
