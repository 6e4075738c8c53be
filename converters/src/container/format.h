#pragma once

#include <span>
#include <string_view>

#include "converters/formats.h"
#include "io/input_folder.h"

namespace ckpt {

/// A file or folder, with what a format needs in order to tell whether it is its own.
struct Candidate {
  std::filesystem::path path;
  /// Null for a folder.
  InputFilePtr file;
  /// The file's first bytes.
  std::string head;
  /// The folder itself, or the one that holds the file. Readers reach all other files through it.
  InputFolderPtr folder;

  bool is_folder_with(const std::string& name) const { return !file && folder->has(name); }
};

/// The file or subfolder `name` of `folder`, or the folder itself if the name is empty.
Candidate candidate_in(const InputFolderPtr& folder, const std::string& name = "");
Candidate candidate_at(const std::filesystem::path& path);
/// As candidate_at(), but an archive stands for what it holds, and the path may go on inside one.
Candidate unwrapped_candidate_at(const std::filesystem::path& path);
/// True of a compressed file, of an archive of files, and of a path inside one.
bool is_archived(const std::filesystem::path& path);
Checkpoint open_checkpoint(const Candidate& candidate, const ReadOptions& options);

struct Reader {
  bool (*detect)(const Candidate&);
  Checkpoint (*read)(const Candidate&, const ReadOptions&);
  /// Reads a file that may be cut short, whose lost tensors then throw when read. Null if it cannot.
  Checkpoint (*salvage)(const Candidate&) = nullptr;
};

const Reader& reader_for(const Candidate& candidate);

/// One call of a writer, which may add to the draft's steps, notes and warnings.
struct WriteJob {
  Rewrite& draft;
  /// A writer of shards changes it to their index.
  std::filesystem::path path;
  const SaveOptions& options;
  Progress& progress;
  /// The path names a folder to fill.
  bool is_folder = false;
  bool is_estimate = false;
  /// The files of a set or a tree. Empty where `path` is the only one.
  std::vector<std::filesystem::path> written;

  WriteOptions file_options() const {
    return {options.overwrite || options.in_place, options.dry_run,
            options.in_place ? draft.checkpoint.source.stamp : 0};
  }
};

struct Writer {
  std::string_view name;
  /// Separated by spaces, the usual one first. None for a folder.
  std::string_view extensions;
  std::string_view description;
  /// Returns the size of everything written.
  std::uint64_t (*write)(WriteJob&);
  /// It holds named weights, and no settings or training state.
  bool weights_only = false;
  /// It takes SaveOptions' max_shard_bytes, prefer_names and copy_tied.
  bool shards = false;
  /// It takes SaveOptions::compression.
  bool compresses = false;
  /// It takes SaveOptions::quantize.
  bool quantizes = false;
  /// It writes every file of a folder, and not only the main weights.
  bool mirrors_folder = false;
  /// It gives the weights another library's names, and takes a folder's tokenizer along.
  bool maps_model = false;

  bool writes_folder() const { return extensions.empty(); }
};

/// Throws if `path` is one of the files being read.
void refuse_input_as_output(const Source& source, const std::filesystem::path& path);

/// In the order in which they are tried.
std::span<const Reader> all_readers();
std::span<const Writer> all_writers();

}  // namespace ckpt
