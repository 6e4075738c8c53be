#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/inspect.h"

namespace ckpt {

/// `same` is about values, whatever their dtypes. `unknown` is what a quick diff says where it would have to
/// read.
enum class Status { same, changed, added, removed, renamed, reshaped, unknown };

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
  Movement movement;

  bool frozen() const { return changed == 0; }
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
  /// The questions that a quick diff leaves open.
  std::vector<std::string> unconfirmed;

  /// False if the two differ at most in how their containers pack them.
  bool differs() const;
};

Difference diff(const Checkpoint& before, const Checkpoint& after, const DiffOptions& options = {},
                Progress& progress = Progress::unwatched());

/// What the code of a cause, a step or a finding stands for, in a few words.
std::string_view describe_code(std::string_view code);

}  // namespace ckpt
