#pragma once

// Inputs that lie on a web server, on the Hugging Face Hub or in S3.

#include <optional>

#include "container/format.h"

namespace ckpt {

Candidate candidate_at_url(const std::filesystem::path& url);

/// Throws if `candidate` is remote and one of its transfers has failed, which a reader may have passed over.
void check_transfers(const Candidate& candidate);

struct NestedUrl {
  std::filesystem::path outer;
  std::string inside;
};

/// Splits a URL after the first part of its path that has one of these endings. Null if none has.
std::optional<NestedUrl> split_url_after(const std::filesystem::path& url,
                                         std::span<const std::string_view> endings);

}  // namespace ckpt
