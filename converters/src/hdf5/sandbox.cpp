#include "hdf5/sandbox.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <optional>
#include <system_error>

#include "ckpt/error.h"
#include "hdf5/library.h"
#include "support/bytes.h"

#ifdef CKPT_COUNT_LINES
extern "C" void __gcov_dump();
#endif

namespace ckpt::hdf5 {
namespace {

enum class Outcome : char { answered, failed, truncated };

constexpr std::uint64_t child_memory = std::uint64_t{2} << 30;

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::optional<std::string> receive_all(int socket, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = ::recv(socket, &bytes[done], size - done, MSG_WAITALL);
    if (count == 0 || (count < 0 && errno != EINTR)) return std::nullopt;
    done += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

bool send_message(int socket, Outcome outcome, std::string_view body) {
  std::string header;
  append(header, std::uint64_t{body.size()});
  append(header, outcome);
  return send_all(socket, header) && send_all(socket, body);
}

/// Null once the other side is gone.
std::optional<std::pair<Outcome, std::string>> receive_message(int socket) {
  const auto header = receive_all(socket, sizeof(std::uint64_t) + sizeof(Outcome));
  if (!header || load<std::uint64_t>(header->data()) > child_memory) return std::nullopt;
  auto body = receive_all(socket, load<std::uint64_t>(header->data()));
  if (!body) return std::nullopt;
  return std::pair(static_cast<Outcome>(header->back()), std::move(*body));
}

/// A pipe or a connection ends only with its last descriptor, and the parent's must not wait for this
/// process.
void let_go_of_pipes(int own_socket, int nowhere) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename());
    struct stat status{};
    if (descriptor == own_socket || ::fstat(descriptor, &status) != 0) continue;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) ::dup2(nowhere, descriptor);
  }
}

void confine_child(int socket) {
  // The parent decides what a signal means, and says what went wrong.
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGVTALRM}) std::signal(number, SIG_DFL);
  const int nowhere = ::open("/dev/null", O_WRONLY);
  ::dup2(nowhere, STDOUT_FILENO);
  ::dup2(nowhere, STDERR_FILENO);
  let_go_of_pipes(socket, nowhere);

  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::uint64_t pages = 0;
  if (rlimit memory{}; std::ifstream("/proc/self/statm") >> pages && ::getrlimit(RLIMIT_AS, &memory) == 0) {
    memory.rlim_cur = std::min<rlim_t>(memory.rlim_cur, pages * ::sysconf(_SC_PAGESIZE) + child_memory);
    ::setrlimit(RLIMIT_AS, &memory);
  }
}

[[noreturn]] void serve(int socket, const std::function<std::unique_ptr<Service>()>& start) {
  confine_child(socket);
  std::unique_ptr<Service> service;
  while (const auto request = receive_message(socket)) {
    Sandbox::report_progress();
    try {
      if (!service) service = start();
      send_message(socket, Outcome::answered, service->answer(request->second));
    } catch (const Truncated& error) {
      send_message(socket, Outcome::truncated, error.what());
    } catch (const std::exception& error) {
      send_message(socket, Outcome::failed, error.what());
    }
  }
#ifdef CKPT_COUNT_LINES
  __gcov_dump();
#endif
  ::_exit(0);  // none of the parent's destructors may run here
}

}  // namespace

Sandbox::Sandbox(const std::function<std::unique_ptr<Service>()>& start) {
  const auto lock = lock_library();
  std::array<int, 2> ends{-1, -1};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) child_ = ::fork();
  const int cause = errno;
  ::close(ends[child_ == 0 ? 0 : 1]);
  if (child_ == 0) serve(ends[1], start);
  socket_ = ends[0];
  if (child_ > 0) return;
  ::close(socket_);
  throw Error("cannot start the process that reads HDF5: " + std::generic_category().message(cause));
}

Sandbox::~Sandbox() {
  if (::getpid() != parent_) return;
#ifdef CKPT_COUNT_LINES
  ::shutdown(socket_, SHUT_RDWR);  // the child then writes its counts, and ends
#else
  ::kill(child_, SIGKILL);
#endif
  ::close(socket_);
  while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::string Sandbox::ask(std::string_view request) {
  // Two processes on one socket would get each other's answers.
  if (::getpid() != parent_) throw Error("another process opened it", Hint{"open it again after the fork"});
  const std::lock_guard lock(mutex_);
  auto reply = send_message(socket_, Outcome::answered, request) ? receive_message(socket_) : std::nullopt;
  if (!reply)
    throw Error("libhdf5 crashed or got stuck on it, so the file is damaged; copy or download it again");
  if (reply->first == Outcome::truncated) throw Truncated(reply->second);
  if (reply->first != Outcome::answered) throw Error(reply->second);
  return std::move(reply->second);
}

void Sandbox::report_progress() {
  // Counts processor time only, so a slow disk does not trip it.
  const itimerval limit{.it_value = {.tv_sec = 10}};
  ::setitimer(ITIMER_VIRTUAL, &limit, nullptr);
}

}  // namespace ckpt::hdf5
