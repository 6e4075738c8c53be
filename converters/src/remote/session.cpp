#include "remote/session.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "ckpt/input_progress.h"
#include "remote/address.h"
#include "remote/replies.h"

namespace ckpt::remote {
namespace {

// As the Hub's client has them.
constexpr int most_retries = 5;
constexpr std::int64_t longest_backoff = 8;
/// The Hub counts requests in windows of five minutes.
constexpr std::int64_t longest_wait = 310;

bool is_passing_refusal(long status) {
  return status == 408 || status == 429 || status == 500 || status == 502 || status == 503 || status == 504;
}

void sleep_for(std::int64_t seconds, const std::function<void()>& poll) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  for (; std::chrono::steady_clock::now() < end; poll())
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace

Error plain_refusal(const Response& response) {
  const auto refusal = [&](std::string_view meaning, const char* hint) {
    return Error(fmt::format("{} (HTTP {})", meaning, response.status), Hint{hint});
  };
  if (response.status == 401 || response.status == 403)
    return refusal("the server refuses access", "check the password, and that the link has not expired");
  if (response.status == 404 || response.status == 410)
    return refusal("there is no such file", "check its spelling");
  if (response.status == 429) return refusal("the server has had too many requests", "try again later");
  return refusal("the server does not send it", is_passing_refusal(response.status) ? "try again later" : "");
}

Session::Session(ConnectionOptions options, Explainer explain)
    : options_(std::move(options)), explain_(std::move(explain)), process_(::getpid()) {}

Response Session::send(Request& request, const Receiver& receiver) {
  const std::function<void()> poll = poller();
  for (int retries = 0;;) {
    poll();
    const std::uint64_t begin = request.range ? request.range->begin : 0;
    Response response = follow_redirects(request, receiver, poll);
    const bool is_broken = !response.fault.empty();
    if (!is_broken && !is_passing_refusal(response.status)) return response;
    if (request.range && request.range->begin > begin) {
      if (request.range->begin == request.range->end) return response;
      retries = 0;
      continue;
    }
    const std::string host = Address(response.url).host;
    // A host that is misspelt, or a machine that is offline, is not worth waiting for.
    if (is_broken && !was_answered_)
      throw Unreachable(fmt::format("cannot reach {} ({})", host, response.fault),
                        Hint{"check the address and the network"});
    const std::int64_t wait =
        seconds_to_wait(response).value_or(std::min(longest_backoff, std::int64_t{1} << retries));
    if (++retries > most_retries || wait > longest_wait || (is_broken && !response.fault_may_pass)) {
      if (!is_broken) return response;
      throw Error(fmt::format("the transfer from {} keeps failing ({})", host, response.fault),
                  Hint{"try again later"});
    }
    sleep_for(wait, poll);
  }
}

Response Session::follow_redirects(Request request, const Receiver& receiver,
                                   const std::function<void()>& poll) {
  constexpr int most_redirects = 20;
  for (int count = 0; count <= most_redirects; ++count) {
    Response response = exchange(request, receiver, poll);
    if (response.location.empty()) return response;
    const Address from(request.url);
    const Address to(response.location);
    if (request.headers_only && to.origin != from.origin) return response;
    if (from.origin.starts_with("https:") && !to.origin.starts_with("https:"))
      throw Error("the server redirects from https to plain http, where anyone could change the file");
    request.url = response.location;
  }
  throw Error("the server redirects more than 20 times");
}

Response Session::exchange(const Request& request, const Receiver& receiver,
                           const std::function<void()>& poll) {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back();
  Connection connection = std::move(idle_.back());
  idle_.pop_back();
  lock.unlock();
  Response response = connection.exchange(request, options_, receiver, poll);
  if (response.has_connected) was_answered_ = true;
  lock.lock();
  idle_.push_back(std::move(connection));
  return response;
}

Response Session::get_text(const std::string& url) {
  std::string text;
  Request request{url};
  Response response = send(request, {[&](const Response&) { text.clear(); },
                                     [&](std::string_view bytes) {
                                       check_listing_size(text.size() + bytes.size());
                                       text += bytes;
                                     }});
  if (response.is_success()) response.body = std::move(text);
  return response;
}

void Session::fail(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
}

void Session::check() const {
  // The two would share sockets and a scratch file.
  if (process_ != ::getpid())
    throw Error("a URL can be read only by the process that opened it", Hint{"open it again after the fork"});
  if (InputProgress::current().cancelled()) throw Cancelled();
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

std::function<void()> Session::poller() {
  return [this, before = interruptions_.load()] {
    if (InputProgress::current().cancelled()) ++interruptions_;
    if (interruptions_ != before) throw Cancelled();
    check();
  };
}

}  // namespace ckpt::remote
