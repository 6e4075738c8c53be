#include "process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <thread>
#include <utility>

#include "ckpt/error.h"

namespace ckpt::cli {
namespace {

/// Our ranks write to their parent's own streams, not through mpiexec, so that a terminal stays one.
constexpr std::array<std::pair<const char*, int>, 2> parent_streams{
    {{"CKPT_PARENT_STDOUT", STDOUT_FILENO}, {"CKPT_PARENT_STDERR", STDERR_FILENO}}};

constexpr int error_status = 2;
constexpr int not_found_status = 127;
constexpr int signal_status = 128;

/// SIGPIPE is one, because Ctrl-C also ends the `tee` that reads the log.
constexpr std::array stop_signals{SIGTERM, SIGINT, SIGUSR1, SIGPIPE};
std::atomic<int> received = 0;

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

void note_stop_signals() {
  for (const int stop : stop_signals)
    handle(stop, [](int signal) {
      if (signal != SIGPIPE || received == 0) received = signal;
    });
}

/// Returns 0 in the child, which gets `death_signal` when this process ends, and other signals only through
/// it.
pid_t fork_dependent(int death_signal) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, death_signal);
    setsid();
  }
  return child;
}

/// Passes the first stop signal on. Returns the child's exit status as a shell would.
int wait_for(pid_t child) {
  note_stop_signals();
  int outcome = 0;
  for (bool has_passed_on = false; waitpid(child, &outcome, WNOHANG) == 0;) {
    if (received != 0 && !std::exchange(has_passed_on, true)) kill(child, received);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : signal_status + WTERMSIG(outcome);
}

[[noreturn]] void become_launcher(const train::RankStart& start, std::vector<std::string> command) {
  for (const auto& [name, value] : start.variables) setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
  for (const auto& [name, stream] : parent_streams)
    setenv(name, std::to_string(dup(stream)).c_str(), /*overwrite=*/1);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  _exit(not_found_status);
}

}  // namespace

Process::Process(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {
  for (const auto& [name, stream] : parent_streams)
    if (const char* const number = std::getenv(name))
      dup2(static_cast<int>(std::strtol(number, nullptr, 10)), stream);
  // A write past the file size limit should fail like any other, not kill the process.
  handle(SIGXFSZ, SIG_IGN);
  // Each language pair keeps four files open, and a multilingual run can have thousands of pairs.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  train::use_tensor_arena();
}

void Process::on_output(std::string_view text) {
  try {
    Console::on_output(text);
  } catch (const Error&) {
    if (!should_stop()) throw;  // the save matters more than the log
  }
}

void Process::on_training_start() { note_stop_signals(); }

int Process::stop_signal() { return received; }

int Process::start_ranks(const train::RankStart& start) {
  // Inside a batch job, mpiexec would otherwise spread the ranks over all its machines.
  std::vector<std::string> command{start.launcher, "-rmk", "user", "-launcher", "fork", "-n"};
  command.push_back(std::to_string(start.count));
  command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments_.begin(), arguments_.end());
  const pid_t launcher = fork_dependent(SIGKILL);
  if (launcher == 0) become_launcher(start, std::move(command));

  const int status = wait_for(launcher);
  if (status == 0 || status == error_status) return status;
  if (std::ranges::count(stop_signals, status - signal_status) > 0)
    return should_stop() ? signal_status + stop_signal() : status;
  if (status == not_found_status)
    throw Error(start.launcher, "starting several ranks needs MPICH's mpiexec",
                Hint("put it on PATH, or name it in the variable CKPT_MPIEXEC"));
  throw Error("a rank died, so all have stopped. The same command resumes from the last checkpoint");
}

void outlast_torchrun() {
  if (!std::getenv("TORCHELASTIC_RUN_ID")) return;
  // Its number is above those of the stop signals, so one of those that is pending is handled first.
  const int orphaned = SIGRTMIN;
  if (const pid_t child = fork_dependent(orphaned)) std::_Exit(wait_for(child));
  handle(orphaned, [](int) {
    if (received == 0) raise(SIGKILL);
  });
}

}  // namespace ckpt::cli
