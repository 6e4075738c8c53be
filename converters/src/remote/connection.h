#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ckpt::remote {

/// What proves who is asking. Only `origin` ever gets it.
struct Credentials {
  std::string origin;
  std::vector<std::string> headers;
  std::string user;
  std::string password;
  /// If not empty, `user` and `password` are AWS's keys, and sign each request for this region.
  std::string region;
};

struct ConnectionOptions {
  Credentials credentials;
  /// How long a server may be silent.
  long timeout_seconds = 30;
  /// The trusted certificates, if not the system's.
  std::string certificates;
};

struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Request {
  std::string url;
  std::optional<ByteRange> range;
  bool headers_only = false;
};

struct Response {
  /// Where it came from, and where it redirects to. Either may be signed, so no message shows them.
  std::string url;
  std::string location;
  long status = 0;
  /// By their names in lower case.
  std::map<std::string, std::string> headers;
  /// The start of a body that went to no Receiver.
  std::string body;
  /// Why the exchange broke off, if it did, and whether another try may fare better.
  std::string fault;
  bool fault_may_pass = false;
  /// The request went out, so the server is there.
  bool has_connected = false;

  bool is_success() const { return status / 100 == 2; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// Takes a successful response as it arrives. Either function may throw, which ends the exchange.
struct Receiver {
  std::function<void(const Response&)> on_headers;
  std::function<void(std::string_view)> on_body;
};

/// One libcurl handle, with the sockets that it keeps open. One thread uses it at a time.
class Connection {
 public:
  Connection();

  /// One request, with no redirect and no retry. It calls `poll`, which may throw, at least once a second.
  Response exchange(const Request& request, const ConnectionOptions& options, const Receiver& receiver,
                    const std::function<void()>& poll);

 private:
  std::unique_ptr<void, void (*)(void*)> handle_;
};

}  // namespace ckpt::remote
