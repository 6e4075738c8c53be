#pragma once

#include <map>

#include "io/output_tree.h"

namespace ckpt {

/// What a folder holds of the output that a new one will replace.
struct OldOutput {
  /// The stamps, by name, of the files that have the new ones' names and of the stale ones.
  std::map<std::string, std::uint64_t> stamps;
  std::vector<std::string> stale;

  bool operator==(const OldOutput&) const = default;
};

/// Throws if a name leads through a link or onto a folder, or if what is there may not be overwritten.
OldOutput find_old_output(const std::filesystem::path& folder, std::span<const std::string> names,
                          const TreeOptions& options);

/// The hidden folder in which a tree is written, and the renames that then put it in place.
class TreeCommit {
 public:
  /// `changed` are those of the `names` that will be written: the others are right as they are.
  TreeCommit(std::filesystem::path folder, std::vector<std::string> names, std::vector<std::string> changed,
             const TreeOptions& options, OldOutput old);
  TreeCommit(const TreeCommit&) = delete;
  TreeCommit& operator=(const TreeCommit&) = delete;
  ~TreeCommit();

  /// Calls `fill` with the hidden folder. Its errors then name the files as they will be called.
  void stage(const std::function<void(const std::filesystem::path&)>& fill) const;
  void commit(Progress& progress);

 private:
  enum class Way : std::uint8_t { create, fill, relist, swap };

  Way choose_way() const;
  void move_in() const;
  void move_in_behind_interim_index() const;
  void remove_stale_files() const;

  std::filesystem::path shown_;  // as the user spelled it
  std::filesystem::path folder_;
  std::vector<std::string> names_;
  std::vector<std::string> changed_;
  const TreeOptions& options_;
  OldOutput old_;
  Way way_;
  std::filesystem::path hidden_;  // closed to other users, since the files get their modes last
  std::filesystem::path staging_;
};

/// Without a final slash or dot, and through any link.
std::filesystem::path resolved_folder(const std::filesystem::path& folder);

}  // namespace ckpt
