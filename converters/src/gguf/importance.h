#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace ckpt::gguf {

/// For each matrix, by its name in GGUF, the mean square of each of its inputs over some text.
using ImportanceMatrix = std::map<std::string, std::vector<float>>;

/// Reads what llama-imatrix wrote, as GGUF or in its older form.
ImportanceMatrix read_importance_matrix(const std::filesystem::path& path);

}  // namespace ckpt::gguf
