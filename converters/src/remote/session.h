#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "ckpt/error.h"
#include "remote/connection.h"
#include "scratch/block_cache.h"

namespace ckpt::remote {

/// No server answered at all.
class Unreachable : public Error {
 public:
  using Error::Error;
};

/// What to say of a status that needs no knowledge of the service.
Error plain_refusal(const Response& response);

/// What the files of one remote input share: credentials, connections, downloaded blocks, and their fate.
/// Any thread may use it.
class Session {
 public:
  using Explainer = std::function<Error(const Response&)>;

  explicit Session(ConnectionOptions options, Explainer explain = plain_refusal);

  /// Follows redirects, and retries what may pass. Returns the last response, whatever its status.
  /// A receiver that moves `request.range` on gets the rest after a dropped connection, and any other all
  /// again. For headers alone it stays on one server, as the Hub's client does.
  Response send(Request& request, const Receiver& receiver = {});
  /// With all of a listing in `body`.
  Response get_text(const std::string& url);
  [[noreturn]] void refuse(const Response& response) const { throw explain_(response); }

  /// Readers of folders pass over files that they cannot read, so a lost transfer fails all that follows.
  void fail(std::exception_ptr failure);
  /// Throws that failure, or Cancelled.
  void check() const;
  /// For a wait to call now and then. It also ends the wait if that of another thread was cancelled
  /// meanwhile.
  std::function<void()> poller();

  BlockCache cache;

 private:
  Response follow_redirects(Request request, const Receiver& receiver, const std::function<void()>& poll);
  Response exchange(const Request& request, const Receiver& receiver, const std::function<void()>& poll);

  ConnectionOptions options_;
  Explainer explain_;
  int process_;
  std::atomic<bool> was_answered_ = false;
  std::atomic<unsigned> interruptions_ = 0;
  mutable std::mutex mutex_;
  std::vector<Connection> idle_;
  std::exception_ptr failure_;
};

using SessionPtr = std::shared_ptr<Session>;

}  // namespace ckpt::remote
