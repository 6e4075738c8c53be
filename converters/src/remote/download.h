#pragma once

#include <cstdint>
#include <string>

#include "ckpt/tensor.h"
#include "remote/session.h"

namespace ckpt::remote {

/// What tells a file from any that takes its place.
struct Version {
  std::uint64_t size = 0;
  std::string etag;
  std::string last_modified;
  /// Its URL names a commit, so it needs neither of those.
  bool is_pinned = false;
};

struct Download {
  Response response;
  /// Null unless the response is a success.
  StoragePtr body;
};

/// Keeps the body of one response, however long it is. If the connection drops, it starts again.
Download download(Session& session, Request request);

}  // namespace ckpt::remote
