#include "gguf/importance.h"

#include <algorithm>
#include <cmath>

#include "gguf/gguf.h"
#include "io/cursor.h"
#include "layout/recognise.h"
#include "model/storages.h"

namespace ckpt::gguf {
namespace {

Error no_importance_matrix() {
  return Error("it is no importance matrix, or one that is cut short",
               Hint{"give the file that llama-imatrix wrote"});
}

std::vector<float> floats_in(const Storage& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  if (!values.empty()) bytes.read(0, as_writable_bytes(std::span(values)));
  return values;
}

std::vector<float> floats_in(const Value& value) {
  if (!value.tensor() || value.tensor()->dtype != DType::float32) throw no_importance_matrix();
  return floats_in(*values_of(*value.tensor()));
}

void add_means(ImportanceMatrix& matrix, const std::string& name, std::vector<float> sums, float count) {
  for (float& sum : sums) {
    sum /= std::max(count, 1.0F);
    if (!std::isfinite(sum) || sum < 0) throw Error("its entry for " + name + " is no sum of squares");
  }
  matrix[name] = std::move(sums);
}

ImportanceMatrix read_gguf_form(const Checkpoint& file) {
  constexpr std::string_view suffix = ".in_sum2";
  ImportanceMatrix matrix;
  for_each_member(file.root, [&](const std::string& key, const Value& sums) {
    if (!key.ends_with(suffix)) return;
    const std::string name = key.substr(0, key.size() - suffix.size());
    const std::vector<float> counts = floats_in(file.root[name + ".counts"]);
    if (counts.empty()) throw no_importance_matrix();
    add_means(matrix, name, floats_in(sums), counts.front());
  });
  return matrix;
}

/// A count of entries, and for each its name, its number of calls and its sums.
ImportanceMatrix read_older_form(const StoragePtr& file) try {
  Cursor cursor(file);
  ImportanceMatrix matrix;
  for (auto left = cursor.read<std::uint32_t>(); left > 0; --left) {
    const std::string name = cursor.read_string(cursor.read<std::uint32_t>());
    if (name.empty()) throw no_importance_matrix();
    const auto calls = static_cast<float>(cursor.read<std::uint32_t>());
    const StoragePtr sums = make_storage(cursor.read_string(cursor.read<std::uint32_t>() * sizeof(float)));
    add_means(matrix, name, floats_in(*sums), calls);
  }
  return matrix;
} catch (const Truncated&) {
  throw no_importance_matrix();
}

}  // namespace

ImportanceMatrix read_importance_matrix(const std::filesystem::path& path) {
  return blaming(path, [&] {
    const Candidate candidate = candidate_at(path);
    if (!candidate.file) throw no_importance_matrix();
    ImportanceMatrix matrix =
        is_gguf(candidate) ? read_gguf_form(read_gguf(candidate, {})) : read_older_form(candidate.file);
    if (matrix.empty()) throw no_importance_matrix();
    return matrix;
  });
}

}  // namespace ckpt::gguf
