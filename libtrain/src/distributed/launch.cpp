#include "distributed/launch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "distributed/mpi_group.h"
#include "distributed/nccl_group.h"
#include "support/strings.h"
#include "training/stop_signals.h"

namespace ckpt::train {
namespace {

/// Our ranks write to their parent's own streams, not through mpiexec, so that a terminal stays one.
constexpr auto output_variable = "CKPT_PARENT_STDOUT";
constexpr auto errors_variable = "CKPT_PARENT_STDERR";

constexpr int not_found_status = 127;

std::string text_in(const char* variable) {
  const char* const text = std::getenv(variable);
  return text ? text : "";
}

std::int64_t number_in(const char* variable, std::int64_t limit = 1 << 30) {
  const std::optional<double> number = parse_number(text_in(variable));
  if (!number || !(*number >= 0 && *number < static_cast<double>(limit)))
    throw Error(fmt::format("the variable {} must be a number below {}, but is '{}'", variable, limit,
                            printable(text_in(variable))));
  return static_cast<std::int64_t>(*number);
}

std::int64_t number_or(std::int64_t fallback, const char* variable) {
  return text_in(variable).empty() ? fallback : number_in(variable);
}

Launch torchrun_launch(std::int64_t ranks) {
  if (text_in("MASTER_ADDR").empty()) throw Error("the variable WORLD_SIZE is set, but MASTER_ADDR is not");
  return {.place = {number_in("RANK", ranks), ranks, number_in("LOCAL_RANK", ranks)},
          .rendezvous = Rendezvous{.host = text_in("MASTER_ADDR"),
                                   .port = static_cast<std::uint16_t>(number_in("MASTER_PORT", 1 << 16)),
                                   .is_served = text_in("TORCHELASTIC_USE_AGENT_STORE") == "True",
                                   .attempt = number_or(0, "TORCHELASTIC_RESTART_COUNT")}};
}

std::vector<std::string> mpiexec_command(std::int64_t count) {
  // Inside a batch job, mpiexec would otherwise spread the ranks over all its machines.
  std::vector<std::string> command{access(CKPT_MPIEXEC, X_OK) == 0 ? CKPT_MPIEXEC : "mpiexec",
                                   "-rmk",
                                   "user",
                                   "-launcher",
                                   "fork",
                                   "-n",
                                   std::to_string(count),
                                   std::filesystem::read_symlink("/proc/self/exe")};
  std::ifstream own("/proc/self/cmdline");
  own.ignore(std::numeric_limits<std::streamsize>::max(), '\0');
  for (std::string argument; std::getline(own, argument, '\0');) command.push_back(argument);
  return command;
}

/// The child ends with this process, gets signals only through it, and leaves standard output alone.
pid_t spawn(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the ranks");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  execvp(arguments.front(), arguments.data());
  _exit(not_found_status);
}

}  // namespace

Launch detect_launch() {
  if (const std::int64_t ranks = number_or(1, "PMI_SIZE");
      ranks > 1 && text_in("TORCHELASTIC_RUN_ID").empty())
    return {.place = {number_in("PMI_RANK", ranks), ranks}, .is_ours = !text_in(output_variable).empty()};
  if (const std::int64_t ranks = number_or(1, "WORLD_SIZE"); ranks > 1) return torchrun_launch(ranks);
  return {};
}

std::int64_t count_ranks(const Launch& launch, const RankOptions& options, std::int64_t gpus) {
  if (const std::int64_t launched = launch.place.ranks; launched > 1) {
    if (options.count.value_or(launched) != launched)
      throw Error(
          fmt::format("--distributed-world-size is {}, but the launcher started {} ranks; leave the flag out",
                      *options.count, launched));
    return launched;
  }
  // Processes that cannot find each other would each train alone, and write over each other's checkpoints.
  for (const char* variable : {"SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"})
    if (number_or(1, variable) > 1 && options.count != 1)
      throw Error(
          fmt::format("{} is {}, but this launcher cannot connect the ranks; use srun --mpi=pmi2 or "
                      "MPICH's mpiexec, or give --distributed-world-size 1 for separate runs",
                      variable, number_in(variable)));
  return options.count.value_or(std::max<std::int64_t>(gpus, 1));
}

int start_ranks(std::int64_t count) {
  setenv(output_variable, std::to_string(dup(STDOUT_FILENO)).c_str(), /*overwrite=*/1);
  setenv(errors_variable, std::to_string(dup(STDERR_FILENO)).c_str(), /*overwrite=*/1);
  const StopSignals signals;
  const pid_t mpiexec = spawn(mpiexec_command(count));
  int outcome = 0;
  for (bool has_passed_on = false; waitpid(mpiexec, &outcome, WNOHANG) == 0;) {
    if (StopSignals::received() != 0 && !std::exchange(has_passed_on, true))
      kill(mpiexec, StopSignals::received());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  const int status = WIFEXITED(outcome) ? WEXITSTATUS(outcome) : EXIT_FAILURE;
  if (status == 0 || status == Group::failure_status || StopSignals::includes(status - 128)) return status;
  if (status == not_found_status) throw Error("starting several ranks needs MPICH's mpiexec on PATH");
  throw Error("a rank died, so all have stopped. The same command resumes from the last checkpoint");
}

std::unique_ptr<Group> join_ranks(const Launch& launch, const RankOptions& options, bool uses_gpu) {
  if (launch.place.ranks == 1) return std::make_unique<Group>();
  if (launch.is_ours) {
    dup2(static_cast<int>(number_in(output_variable)), STDOUT_FILENO);
    dup2(static_cast<int>(number_in(errors_variable)), STDERR_FILENO);
  }
  if constexpr (CKPT_HAS_NCCL) {
    if (uses_gpu)
      return launch.rendezvous ? join_nccl(launch.place, *launch.rendezvous, options.patience)
                               : join_nccl(join_mpi(options.patience));
  }
  if (launch.rendezvous)
    throw Error(
        "torchrun's variables, such as WORLD_SIZE, connect ranks on GPUs only; on the CPU use "
        "--distributed-world-size, mpiexec or srun");
  return join_mpi(options.patience);
}

}  // namespace ckpt::train
