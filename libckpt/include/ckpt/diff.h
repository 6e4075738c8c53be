#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt {

/// `same` is about values, whatever their dtypes, and `close` is within the tolerance that was given.
/// `unknown` means that they were not compared: the diff was quick, or they are encoded in different ways.
enum class Status { same, changed, added, removed, renamed, reshaped, unknown, close };

std::string_view name_of(Status status);

/// How far values moved. NaN or infinite if a value became, or stopped being, one of those.
struct Movement {
  double max_abs = 0;
  /// The norm of the change over the norm of the values before.
  double rel_l2 = 0;
  double cosine = 1;
};

/// A tensor in one of the two checkpoints.
struct TensorSide {
  std::string path;
  std::string dtype;
  Shape shape;
  /// The first name of the same bytes, or empty.
  std::string tied_to;
};

struct TensorChange {
  /// In the second checkpoint, unless it was removed.
  std::string path;
  Role role = Role::other;
  Status status = Status::same;
  std::optional<TensorSide> before;
  std::optional<TensorSide> after;
  /// Whether the values are equal, for a renamed tensor too. Null if they were not compared.
  std::optional<bool> equal;
  std::optional<Movement> movement;
  /// It now shares its bytes with an earlier name and did not before, or the reverse.
  bool tied = false;
  bool untied = false;
};

/// The weights of one module that both checkpoints have, taken together.
struct ModuleChange {
  std::string name;
  std::uint64_t tensors = 0;
  std::uint64_t changed = 0;
  /// Of the `measured` tensors only.
  Movement movement;
  std::uint64_t measured = 0;
  /// Neither found equal nor found changed.
  std::uint64_t unknown = 0;

  bool frozen() const { return changed == 0 && unknown == 0; }
};

/// A file that holds no tensors, or that only one of two folders has, and is not the same in both.
struct FileChange {
  std::string name;
  FileRole role = FileRole::other;
  Status status = Status::changed;
};

/// Two values are close if |after - before| <= absolute + relative * |before|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

/// A null side means that the key is absent there.
struct SettingChange {
  std::string key;
  std::optional<Value> before;
  std::optional<Value> after;
};

struct DiffOptions {
  /// Read metadata only.
  bool quick = false;
  /// Measure the movement of every tensor, not only of the weights.
  bool all = false;
  /// With one, it is no difference how close values are stored.
  std::optional<Tolerance> tolerance;
  /// Globs. If there are any, only the matching tensors are compared, and no settings or files.
  std::vector<std::string> only;
};

struct Difference {
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes_after = 0;
  /// These sum to `bytes_after - bytes_before`. Largest first; none is 0.
  std::vector<Share> causes;
  std::vector<SettingChange> settings;
  /// The other values that are no tensors: counters, losses, meters.
  std::vector<SettingChange> state;
  std::vector<TensorChange> tensors;
  std::vector<ModuleChange> modules;
  /// The questions that it leaves open.
  std::vector<std::string> unconfirmed;
  std::vector<FileChange> files;
  /// Those that it was made with.
  DiffOptions options;

  /// False if the two differ at most in how their containers pack them.
  bool differs() const;
};

Difference diff(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options = {},
                Progress& progress = Progress::unwatched());

/// What the code of a cause, a step or a finding stands for, in a few words.
std::string_view describe_code(std::string_view code);

}  // namespace ckpt
