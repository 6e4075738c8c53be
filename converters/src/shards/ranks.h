#pragma once

// What every way of joining shards needs.

#include <functional>
#include <string>
#include <vector>

#include "container/format.h"

namespace ckpt {

/// One value of each rank, in the order of the ranks.
using PerRank = std::vector<Value>;

/// The files of one save, which it adds to a checkpoint as it reads them.
class RankFiles {
 public:
  RankFiles(InputFolderPtr folder, const ReadOptions& options, Checkpoint& whole)
      : folder_(std::move(folder)), options_(options), whole_(whole) {}

  const InputFolder& folder() const { return *folder_; }
  const PerRank& roots() const { return roots_; }

  /// Reads on until it has `count` files. Throws Truncated, naming all that are absent.
  void read(std::int64_t count, const std::function<std::string(std::int64_t)>& name_of_rank);
  /// Throws, naming the odd file, unless `field` gives the same for each.
  void require_same(std::string_view label, const std::function<Value(const Value& root)>& field) const;
  void require_same(const std::string& path) const;
  [[noreturn]] void refuse(std::size_t rank, const std::string& cause) const;
  void warn(std::string_view code, std::string_view sentence);

 private:
  InputFolderPtr folder_;
  const ReadOptions& options_;
  Checkpoint& whole_;
  std::vector<std::string> names_;
  PerRank roots_;
};

[[noreturn]] void refuse_absent(const std::vector<std::string>& names);
/// For what the files do not say, and ckpt does not guess.
[[noreturn]] void refuse_to_guess(const std::string& cause);

PerRank each_at(const PerRank& values, std::string_view path);
/// Throws unless each is a plain tensor.
std::vector<Tensor> tensors_of(const PerRank& values, const std::string& name);
/// Visits each key of the dicts, in the first one's order. Throws unless all have the same keys.
void for_each_key(const PerRank& dicts, const std::function<void(const Value& key, const PerRank&)>& visit);
/// Compares values that hold no tensors.
bool are_alike(const PerRank& values);

/// `{"ranks": [...]}`, for what cannot be joined. No loader takes it for the whole.
Value by_rank(PerRank values);
bool is_by_rank(const Value& value);

/// How tensor parallelism cuts a weight.
enum class Split : std::uint8_t {
  copied,
  rows,
  columns,
  /// Each rank has its rows of a gate, and then its rows of what that gates.
  gated_rows,
};
Tensor join_parallel(const std::vector<Tensor>& parts, Split split, const std::string& name);

}  // namespace ckpt
