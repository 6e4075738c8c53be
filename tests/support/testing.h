#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <string>
#include <vector>

#include "ckpt/checkpoint.h"
#include "kernels/numbers.h"
#include "model/graph.h"
#include "model/storages.h"
#include "model/views.h"

namespace ckpt::testing {

namespace fs = std::filesystem;

inline fs::path fixture(const std::string& name) { return fs::path(CKPT_FIXTURES) / name; }

inline fs::path fairseq_fixture(const std::string& name) {
  return fixture("fairseq/" + name + "/checkpoint_last.pt");
}

class TempFolder {
 public:
  TempFolder() {
    std::string pattern = fs::temp_directory_path() / "ckpt-test-XXXXXX";
    if (!::mkdtemp(pattern.data())) throw std::runtime_error("cannot make a temporary folder");
    path_ = pattern;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { fs::remove_all(path_); }

  fs::path operator/(const std::string& name) const { return path_ / name; }
  std::ptrdiff_t count() const { return std::distance(fs::directory_iterator(path_), {}); }

 private:
  fs::path path_;
};

inline std::string contents(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

inline fs::path put(const fs::path& path, std::string_view bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

template <typename Element>
Tensor tensor_of(DType dtype, const std::vector<Element>& values, Shape shape = {}) {
  if (shape.empty()) shape = {std::ssize(values)};
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  return make_tensor(dtype, std::move(shape),
                     make_storage(std::string(bytes, bytes + values.size() * sizeof(Element))));
}

inline Tensor floats(const std::vector<float>& values, Shape shape = {}) {
  return tensor_of(DType::float32, values, std::move(shape));
}

/// start, start + 1, ...
inline Tensor ramp(const Shape& shape, float start = 0) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), start);
  return make_tensor(DType::float32, shape, floats(values).storage);
}

inline std::string bytes_of(const Tensor& tensor) { return read_all(*values_of(tensor)); }

inline std::vector<float> values_in(const Value& value) {
  const NumberReader reader;
  const std::span<float> values = reader.read<float>(*value.tensor(), 0, value.tensor()->element_count());
  return {values.begin(), values.end()};
}

inline Checkpoint in_memory(const Value& root) { return {std::make_shared<CycleCollector>(), root}; }

template <typename Items>
std::int64_t total_bytes(const Items& items) {
  std::int64_t total = 0;
  for (const auto& item : items) total += static_cast<std::int64_t>(item.bytes);
  return total;
}

/// The message of the Error that `work` throws.
template <typename Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

inline ::testing::AssertionResult mentions(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" does not mention \"" << part << '"';
}

}  // namespace ckpt::testing
