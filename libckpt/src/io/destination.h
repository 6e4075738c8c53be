#pragma once

// What an output, whether a file or a tree, must know about the place that it goes to.

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ckpt {

/// The folder that holds `path`, which is `.` for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

/// True inside a store that names files by their content or revision, so that everyone who uses it relies on
/// their never changing: those of the Hugging Face Hub, Git and its annex, DVC and Ollama.
bool is_in_store(const std::filesystem::path& path);
/// True also wherever else files are downloaded and deleted unasked. Suggest no output there.
bool is_in_cache(const std::filesystem::path& path);
void refuse_store(const std::filesystem::path& target);

/// What `--in-place` replaces: the file itself, or the one beside it that a link such as checkpoint_last.pt
/// leads to. Throws if a link leads further away, since others may be using what is there.
std::filesystem::path file_replaced_in_place(const std::filesystem::path& path);

/// Throws, naming `target`, unless the disk of `folder` has room for `bytes` more.
void check_room(const std::filesystem::path& folder, std::uint64_t bytes,
                const std::filesystem::path& target);

/// Gives `fresh` the owner, group, mode and access lists of `old`, as far as this user may, and never opens
/// it to a group that `old` was closed to. Does nothing if `old` is a link or is not there.
void inherit_access(const std::filesystem::path& old, const std::filesystem::path& fresh);

/// A hidden, unused name beside `target`.
std::filesystem::path temporary_name_for(const std::filesystem::path& target);
bool is_temporary_name(std::string_view name);

/// Makes renames inside `folder` survive a power cut.
void sync_folder(const std::filesystem::path& folder);

}  // namespace ckpt
