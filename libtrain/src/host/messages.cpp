#include "host/messages.h"

#include <mutex>
#include <utility>
#include <vector>

#include "host/host_scope.h"

namespace ckpt::train {
namespace {

thread_local HostScope* innermost = nullptr;
/// Guards `calls`, and lets hosts get one message at a time.
std::recursive_mutex calls_mutex;
std::vector<HostScope*> calls;

Console console;

HostScope& listener() { return innermost || calls.empty() ? HostScope::current() : *calls.front(); }

}  // namespace

HostScope::HostScope() : host(console) {}

HostScope::HostScope(Host& caller) : host(caller), outer_(std::exchange(innermost, this)) {
  const std::scoped_lock lock(calls_mutex);
  calls.push_back(this);
}

HostScope::~HostScope() {
  innermost = outer_;
  const std::scoped_lock lock(calls_mutex);
  std::erase(calls, this);
}

HostScope& HostScope::current() {
  static HostScope outside;
  return innermost ? *innermost : outside;
}

void print_message(std::string_view line) {
  const std::scoped_lock lock(calls_mutex);
  if (!listener().is_quiet) listener().host.on_message(line);
}

void print_failure(std::string_view line) {
  const std::scoped_lock lock(calls_mutex);
  listener().host.on_message(line);
}

void print_output(std::string_view text) {
  if (const HostScope& call = HostScope::current(); !call.is_quiet) call.host.on_output(text);
}

void print_status(std::string_view line) {
  if (const HostScope& call = HostScope::current(); !call.is_quiet) call.host.on_status(line);
}

}  // namespace ckpt::train
