#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/rewrite.h"

namespace ckpt {

/// What a part of a checkpoint is for. A storage that several parts share counts under the first of these.
enum class Role { weights, optimizer, ema, other };

std::string_view name_of(Role role);

/// The first four cover the finite values, and are NaN if there is none.
struct Statistics {
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;  ///< of the population
  std::uint64_t zeros = 0;
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;
};

/// Null if its elements are not single real numbers.
std::optional<Statistics> statistics(const Tensor& tensor, Progress& progress = Progress::unwatched());

struct SectionSize {
  std::string name;
  Role role = Role::other;
  std::uint64_t bytes = 0;
  std::map<std::string, std::uint64_t> by_dtype;
  /// True of the weights, and of an EMA that the model's loader may read in their place.
  bool is_model = false;
};

/// A layer or other module of the weights, one kind of optimizer state, or else a whole section.
struct ModuleSize {
  std::string section;
  std::string name;
  std::uint64_t bytes = 0;
};

/// One name of a tensor.
struct TensorInfo {
  std::string path;
  /// Its path within its section, joined by dots as in a state dict.
  std::string name;
  std::size_t section = 0;
  std::string dtype;
  Shape shape;
  std::string device;
  /// Its share of the file. Bytes under several names count once, under the first.
  std::uint64_t bytes = 0;
  /// The first name of the same bytes, or empty.
  std::string tied_to;
  /// The weight of which this is a separate, equal copy, or empty.
  std::string copy_of;
  std::optional<std::string> sha256;
  std::optional<Statistics> statistics;
  /// Reads its values. Their storage is null if only their encoding is known.
  Tensor values;
};

struct Finding {
  std::string code;
  /// What its fix would save.
  std::uint64_t bytes = 0;
  std::vector<std::string> paths;
  std::string message;
  std::optional<RewriteOptions> fix;
  /// The command line of that fix, or empty.
  std::string command;
};

struct FileSize {
  std::string name;
  FileRole role = FileRole::other;
  std::uint64_t bytes = 0;
};

struct InspectOptions {
  /// Read metadata only.
  bool quick = false;
  /// List every tensor. Hashes and statistics imply it.
  bool tensors = false;
  bool hashes = false;
  bool statistics = false;
};

/// The sections, or the modules, or the tensors, add up to `file_bytes` with `overhead_bytes`.
struct Inspection {
  std::string format;
  std::string layout;
  std::uint64_t file_bytes = 0;
  std::uint64_t overhead_bytes = 0;
  /// The elements of the distinct weights.
  std::uint64_t parameters = 0;
  std::vector<SectionSize> sections;
  std::map<std::string, std::uint64_t> by_dtype;
  std::vector<ModuleSize> modules;
  std::vector<TensorInfo> tensors;
  /// Largest first.
  std::vector<Finding> findings;
  /// The questions that a quick inspection leaves open.
  std::vector<std::string> unconfirmed;
  /// Every file, if it is a folder. They add up to `file_bytes`.
  std::vector<FileSize> files;
  /// The part of `overhead_bytes` that is whole files in which no tensor was read.
  std::uint64_t other_file_bytes = 0;
  /// What could not be read.
  std::vector<std::string> warnings;
};

Inspection inspect(const Checkpoint& checkpoint, const InspectOptions& options = {},
                   Progress& progress = Progress::unwatched());

}  // namespace ckpt
