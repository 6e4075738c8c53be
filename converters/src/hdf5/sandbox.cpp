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
#include "io/distant.h"
#include "model/storages.h"
#include "support/bytes.h"

#ifdef CKPT_COUNT_LINES
extern "C" void __gcov_dump();
#endif

namespace ckpt::hdf5 {
namespace {

enum class Outcome : char { answered, failed, truncated, needs_bytes };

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

/// The parent's file, as the child sees it.
class RelayedFile final : public Storage {
 public:
  RelayedFile(int socket, std::uint64_t size) : socket_(socket), size_(size) {}

  std::uint64_t size() const override { return size_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::string range;
    append(range, offset);
    append(range, std::uint64_t{out.size()});
    const auto reply =
        send_message(socket_, Outcome::needs_bytes, range) ? receive_message(socket_) : std::nullopt;
    if (!reply || reply->second.size() != out.size()) throw Error("its bytes did not arrive");
    std::ranges::copy(as_bytes(std::span(reply->second)), out.begin());
  }

 private:
  int socket_;
  std::uint64_t size_;
};

std::string bytes_asked_for(const Storage& file, std::string_view range) {
  const bool is_range = range.size() == 2 * sizeof(std::uint64_t);
  const std::uint64_t size = is_range ? load<std::uint64_t>(&range[sizeof size]) : 0;
  if (!is_range || size > std::min(child_memory, file.size()))
    throw Error("libhdf5 asks for more than the file has");
  return read_bytes(file, load<std::uint64_t>(range.data()), size);
}

/// A pipe or a connection ends only with its last descriptor, so this process must keep none of its parent's.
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

Sandbox::Sandbox(StoragePtr file, const std::function<std::unique_ptr<Service>(StoragePtr)>& start)
    : file_(std::move(file)) {
  const bool is_relayed = is_distant(*file_);
  const auto lock = lock_library();
  std::array<int, 2> ends{-1, -1};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) child_ = ::fork();
  const int cause = errno;
  ::close(ends[child_ == 0 ? 0 : 1]);
  if (child_ == 0)
    serve(ends[1],
          [&] { return start(is_relayed ? std::make_shared<RelayedFile>(ends[1], file_->size()) : file_); });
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
  std::exception_ptr failure;
  while (reply && reply->first == Outcome::needs_bytes) {
    std::string bytes;
    try {
      if (!failure) bytes = bytes_asked_for(*file_, reply->second);
    } catch (const Error&) {
      failure = std::current_exception();  // the child still waits for an answer
    }
    reply = send_message(socket_, Outcome::answered, bytes) ? receive_message(socket_) : std::nullopt;
  }
  if (failure) std::rethrow_exception(failure);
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
