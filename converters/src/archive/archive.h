#pragma once

// An archive stands for what it holds: a compressed file for the file, and a tar or a zip for a folder. Only
// one that the user names is opened. Inside a folder, a run or another archive, it is a file like any other.

#include "archive/file_tree.h"
#include "container/format.h"

namespace ckpt {

bool is_compressed(const Candidate& candidate);
Candidate decompressed(const Candidate& candidate);

/// True of a tar or zip archive that is none of PyTorch's own containers.
bool is_archive(const Candidate& candidate);
/// What the archive holds, or its file or folder `inside`. A lone file or folder at the top stands for all.
Candidate candidate_in_archive(const Candidate& archive, const std::string& inside,
                               const ReadOptions& options);

/// Stored members are read in place. A compressed one is spooled when it is first read.
FileTree members_of_zip(const InputFilePtr& file, const ReadOptions& options);

}  // namespace ckpt
