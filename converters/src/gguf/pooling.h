#pragma once
// How sentence-transformers makes one embedding of a sentence's tokens.

#include "gguf/model.h"
#include "io/input_folder.h"
#include "tokenizers/vocabulary.h"

namespace ckpt::gguf {

/// Our own key, for the way back. llama.cpp normalizes as its caller says.
inline constexpr std::string_view normalizes_key = "pooling_normalizes";

/// Sets `pooling_type`, if the folder has that library's files. Throws at a module that llama.cpp lacks.
void pooling_to_gguf(const InputFolder& folder, const Keys& keys);

/// Those files, if the model pools.
FileContents pooling_files(const Model& model);

}  // namespace ckpt::gguf
