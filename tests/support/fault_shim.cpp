// Preloaded into a program under test, this makes one of its file operations go wrong.
//
//   CKPT_FAULT="KIND N ACTION"  The Nth read, write, sync or rename is made to `fail`, or the process is
//                               `kill`ed or `stop`ped just before it.
//   CKPT_FAULT_FOLDER           Only operations on what lies in this folder count.
//   CKPT_FAULT_MARK             A file that is created when the fault strikes.
//   CKPT_FAULT_BASIC            If set, there are no anonymous files or rename flags, as on NFS.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <sstream>
#include <string>

namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

struct Plan {
  std::string kind;
  long number = 0;
  std::string action;
  std::string folder = variable("CKPT_FAULT_FOLDER");
  // Shared, so that a forked child's operations count too.
  std::atomic<long>* seen =
      new (mmap(nullptr, sizeof *seen, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          std::atomic<long>(0);

  Plan() { std::istringstream(variable("CKPT_FAULT")) >> kind >> number >> action; }
};

const Plan& plan() {
  static const Plan& made = *new Plan;  // never destroyed: programs write until their very end
  return made;
}

std::string path_of(int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return readlink(link.c_str(), path.data(), path.size() - 1) < 0 ? "" : path.data();
}

std::string path_of(const char* path) {
  std::array<char, 4096> here{};
  return path[0] == '/' || !getcwd(here.data(), here.size()) ? path : std::string(here.data()) + '/' + path;
}

/// True if this operation is to fail.
template <typename File>
bool strikes(const char* kind, File file) {
  if (plan().kind != kind || !path_of(file).starts_with(plan().folder) || ++*plan().seen != plan().number)
    return false;
  close(creat(variable("CKPT_FAULT_MARK").c_str(), 0600));
  if (plan().action != "fail") std::raise(plan().action == "kill" ? SIGKILL : SIGSTOP);
  errno = plan().kind == "write" ? ENOSPC : EIO;
  return plan().action == "fail";
}

bool lacking(int error) {
  if (variable("CKPT_FAULT_BASIC").empty()) return false;
  errno = error;
  return true;
}

template <typename Result, typename... Arguments>
Result pass_on(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier): libc's names
extern "C" {

ssize_t pread(int file, void* out, size_t size, off_t at) {
  return strikes("read", file) ? -1 : pass_on<ssize_t>("pread", file, out, size, at);
}

ssize_t read(int file, void* out, size_t size) {
  return strikes("read", file) ? -1 : pass_on<ssize_t>("read", file, out, size);
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t at) {
  return strikes("write", file) ? -1 : pass_on<ssize_t>("pwrite", file, bytes, size, at);
}

ssize_t write(int file, const void* bytes, size_t size) {
  return strikes("write", file) ? -1 : pass_on<ssize_t>("write", file, bytes, size);
}

int fallocate(int file, int mode, off_t at, off_t size) {
  return lacking(EOPNOTSUPP) || strikes("write", file) ? -1 : pass_on<int>("fallocate", file, mode, at, size);
}

int fsync(int file) { return strikes("sync", file) ? -1 : pass_on<int>("fsync", file); }

int fdatasync(int file) { return strikes("sync", file) ? -1 : pass_on<int>("fdatasync", file); }

int rename(const char* from, const char* to) noexcept {
  return strikes("rename", to) ? -1 : pass_on<int>("rename", from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) noexcept {
  return lacking(EINVAL) || strikes("rename", to)
             ? -1
             : pass_on<int>("renameat2", from_folder, from, to_folder, to, flags);
}

int link(const char* from, const char* to) noexcept {
  return strikes("rename", to) ? -1 : pass_on<int>("link", from, to);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  return strikes("rename", to) ? -1 : pass_on<int>("linkat", from_folder, from, to_folder, to, flags);
}

int open(const char* path, int flags, ...) {
  const bool is_anonymous = (flags & O_TMPFILE) == O_TMPFILE;
  std::va_list rest;
  va_start(rest, flags);
  const mode_t mode = is_anonymous || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return is_anonymous && lacking(EOPNOTSUPP) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier)
