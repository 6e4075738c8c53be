#pragma once

// Finds a pack and its base, and shows what is in it as files and folders.

#include "container/format.h"
#include "pack/archive.h"

namespace ckpt::packs {

/// A pack, or a file or folder inside one.
struct Place {
  InputFilePtr pack;
  /// Empty for the pack itself.
  std::string inside;
};

/// Null unless `path` names a pack or leads through one.
std::optional<Place> place_of(const std::filesystem::path& path);
/// Throws where that is null.
Place required_place(const std::filesystem::path& path);

/// Throws if it has a base that is not at `base`, or with none given, anywhere that it is looked for.
ArchivePtr open_archive(const InputFilePtr& file, const std::filesystem::path& base = {});

/// The name of an entry, with a link on the way to it replaced by its target.
std::string followed(const Contents& contents, const std::string& name);

/// What was packed, or the file or folder `inside` it. Links are followed.
Candidate candidate_inside(const ArchivePtr& archive, const std::string& inside = "");

/// What is at `path`, or in it if it is a pack.
Candidate unpacked_candidate(const std::filesystem::path& path);

}  // namespace ckpt::packs
