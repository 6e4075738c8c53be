#include "distributed/launch.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "distributed/mpi_group.h"
#include "distributed/nccl_group.h"
#include "distributed/store_group.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

// What a process tells the ranks that it starts. The last three are for a run on several machines.
constexpr auto local_ranks_variable = "CKPT_LOCAL_RANKS";
constexpr auto ranks_variable = "CKPT_RANKS";
constexpr auto first_rank_variable = "CKPT_FIRST_RANK";
constexpr auto address_variable = "CKPT_RENDEZVOUS";

std::string text_in(const char* variable) {
  const char* const text = std::getenv(variable);
  return text ? text : "";
}

bool is_set(const char* variable) { return !text_in(variable).empty(); }

std::int64_t number_in(const char* variable, std::int64_t limit = std::int64_t{1} << 40) {
  const std::optional<double> number = parse_number(text_in(variable));
  if (!number || !(*number >= 0 && *number < static_cast<double>(limit)))
    throw Error(fmt::format("the variable {} must be a number below {}, but is '{}'", variable, limit,
                            printable(text_in(variable))));
  return static_cast<std::int64_t>(*number);
}

std::int64_t number_or(std::int64_t fallback, const char* variable) {
  return is_set(variable) ? number_in(variable) : fallback;
}

std::int64_t allowed_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return CPU_COUNT(&cores);
}

std::int64_t share_of_cores(std::int64_t cores, std::int64_t local_ranks) {
  return std::max<std::int64_t>(1, cores / std::max<std::int64_t>(local_ranks, 1));
}

Rendezvous parse_address(std::string_view address) {
  constexpr std::string_view scheme = "tcp://";
  const std::size_t colon = address.rfind(':');
  const double port = parse_number(address.substr(colon + 1)).value_or(0);
  if (!address.starts_with(scheme) || colon <= scheme.size() || !(port >= 1 && port <= 65535))
    throw Error(fmt::format("--distributed-rank needs --distributed-init-method tcp://HOST:PORT, not '{}'",
                            printable(address)));
  return {std::string(address.substr(scheme.size(), colon - scheme.size())),
          static_cast<std::uint16_t>(port)};
}

/// The first of a list in Slurm's notation: gpu07 of `gpu[07-09,12],cpu1`.
std::string first_node(std::string_view nodes) {
  std::string name;
  for (; !nodes.empty() && nodes.front() != ','; nodes.remove_prefix(1)) {
    if (nodes.front() != '[' || !contains(nodes, "]")) {
      name += nodes.front();
      continue;
    }
    name += nodes.substr(1, nodes.find_first_of("-,]") - 1);
    nodes.remove_prefix(nodes.find(']'));
  }
  return name;
}

void check_count(const RankOptions& options, std::int64_t launched) {
  if (options.count.value_or(launched) != launched)
    throw Error(fmt::format("--distributed-world-size is {}, but the launcher started {}", *options.count,
                            format_count(launched, "rank")),
                Hint("leave the flag out"));
}

RankStart local_start(std::int64_t count) {
  std::string launcher = text_in("CKPT_MPIEXEC");
  if (launcher.empty()) launcher = access(CKPT_MPIEXEC, X_OK) == 0 ? CKPT_MPIEXEC : "mpiexec";
  return {launcher, count, {{local_ranks_variable, std::to_string(count)}}};
}

/// The process stands for `count` ranks, from that of `place` on.
Launch launch_of(const Place& place, std::int64_t count, const Rendezvous& rendezvous) {
  Launch launch{place, rendezvous};
  if (count == 1) return launch;
  launch.start = local_start(count);
  launch.start->variables.insert(
      {{ranks_variable, std::to_string(place.ranks)},
       {first_rank_variable, std::to_string(place.rank)},
       {address_variable, fmt::format("tcp://{}:{}", rendezvous.host, rendezvous.port)}});
  return launch;
}

Launch under_parent() {
  const std::int64_t count = number_in(local_ranks_variable);
  if (number_or(1, "PMI_SIZE") != count)
    throw Error("the mpiexec that started the ranks has not numbered them",
                Hint("name MPICH's in the variable CKPT_MPIEXEC"));
  const std::int64_t local_rank = number_in("PMI_RANK", count);
  if (!is_set(address_variable)) return {{local_rank, count}};
  return {{number_in(first_rank_variable) + local_rank, number_in(ranks_variable), local_rank,
           share_of_cores(allowed_cores(), count)},
          parse_address(text_in(address_variable))};
}

Launch under_torchrun(const RankOptions& options) {
  const std::int64_t ranks = number_or(1, "WORLD_SIZE");
  check_count(options, ranks);
  if (ranks == 1) return {};
  if (!is_set("MASTER_ADDR")) throw Error("the variable WORLD_SIZE is set, but MASTER_ADDR is not");
  return {{number_in("RANK", ranks), ranks, options.gpu ? *options.gpu : number_in("LOCAL_RANK", ranks),
           share_of_cores(allowed_cores(), number_or(1, "LOCAL_WORLD_SIZE"))},
          Rendezvous{text_in("MASTER_ADDR"), static_cast<std::uint16_t>(number_in("MASTER_PORT", 1 << 16)),
                     text_in("TORCHELASTIC_USE_AGENT_STORE") == "True"}};
}

Launch under_mpi(const RankOptions& options) {
  const std::int64_t ranks = number_in("PMI_SIZE");
  check_count(options, ranks);
  return {{number_in("PMI_RANK", ranks), ranks}};
}

/// As in fairseq, a task that has its machine to itself starts a rank for each GPU.
Launch under_srun(const RankOptions& options, std::int64_t gpus) {
  const std::int64_t tasks = number_in("SLURM_STEP_NUM_TASKS");
  const std::int64_t nodes = std::max<std::int64_t>(1, number_or(1, "SLURM_STEP_NUM_NODES"));
  std::int64_t each = 1;
  if (tasks == nodes && !options.is_one_process)
    each = std::max<std::int64_t>(1, options.count ? *options.count / tasks : gpus);
  if (each == 1 && number_or(1, "PMI_SIZE") > 1) return under_mpi(options);
  check_count(options, tasks * each);

  const std::string host = first_node(text_in("SLURM_STEP_NODELIST"));
  if (host.empty()) throw Error("the variable SLURM_STEP_NUM_TASKS is set, but SLURM_STEP_NODELIST is not");
  // Below the ports that Linux hands out, and apart from those of neighbouring jobs and steps.
  const std::int64_t usual_port =
      20000 + (10 * number_or(0, "SLURM_JOB_ID") + number_or(0, "SLURM_STEP_ID")) % 10000;
  const std::int64_t cores =
      std::min(allowed_cores(), share_of_cores(std::thread::hardware_concurrency(), tasks / nodes));
  return launch_of(
      {number_in("SLURM_PROCID", tasks) * each, tasks * each, number_or(0, "SLURM_LOCALID"), cores}, each,
      {host, static_cast<std::uint16_t>(options.port > 0 ? *options.port : usual_port)});
}

Launch by_flags(const RankOptions& options, std::int64_t gpus) {
  const std::int64_t ranks = options.count.value_or(std::max<std::int64_t>(gpus, 1));
  const std::int64_t first = options.first_rank.value_or(0);
  if (first >= ranks) throw Error("--distributed-rank must be below --distributed-world-size");
  if (ranks == 1) return {};
  if (first == 0 && !(options.first_rank && options.address))
    return {.place = {0, ranks}, .start = local_start(ranks)};
  const std::int64_t count = options.is_one_process ? 1 : std::clamp<std::int64_t>(gpus, 1, ranks - first);
  return launch_of({first, ranks}, count, parse_address(options.address.value_or("")));
}

/// Launchers nest, and pass the variables of the outer ones on. So the innermost is asked first.
Launch detect_launch(const RankOptions& options, std::int64_t gpus) {
  const bool has_pmi = number_or(1, "PMI_SIZE") > 1;
  if (is_set("TORCHELASTIC_RUN_ID") || (number_or(1, "WORLD_SIZE") > 1 && !has_pmi))
    return under_torchrun(options);
  const bool has_tasks = number_or(1, "SLURM_STEP_NUM_TASKS") > 1;
  if (has_pmi && (is_set("MPI_LOCALNRANKS") || !has_tasks)) return under_mpi(options);
  if (options.count == 1 && !has_pmi) return by_flags(options, gpus);
  // Processes that cannot find each other would each train alone, and write over each other's checkpoints.
  if (number_or(1, "OMPI_COMM_WORLD_SIZE") > 1)
    throw Error(
        "Open MPI's launcher cannot connect the ranks",
        Hint("use MPICH's mpiexec, srun or torchrun, or --distributed-world-size 1 for separate runs"));
  return has_tasks ? under_srun(options, gpus) : by_flags(options, gpus);
}

}  // namespace

bool is_spoken_for() {
  const auto is_later = [](const char* variable) { return is_set(variable) && text_in(variable) != "0"; };
  return is_set(local_ranks_variable) || is_later("PMI_RANK") || is_later("SLURM_PROCID") ||
         (is_set("WORLD_SIZE") && is_later("RANK"));
}

Launch plan_launch(const RankOptions& options, std::int64_t gpus) {
  if (is_set(local_ranks_variable)) return under_parent();
  Launch launch = detect_launch(options, gpus);
  launch.gpu = options.gpu;
  // Each such task sees only its own, under the number 0.
  if (!launch.gpu && gpus == 1 && text_in("SLURM_GPUS_PER_TASK").ends_with('1')) launch.gpu = 0;

  const Options& flags = options.in.options();
  flags.report_idle(launch.place.ranks == 1, "in one process",
                    {"zero-sharding", "bucket-cap-mb", "heartbeat-timeout"});
  flags.report_idle(
      !launch.rendezvous, "here",
      {"rendezvous-timeout", "distributed-init-method", "distributed-port", "distributed-no-spawn"});
  flags.report_idle(launch.start.has_value(), "where each GPU gets a rank", {"device-id"});
  return launch;
}

std::unique_ptr<Group> join_ranks(const Launch& launch, const RankOptions& options) {
  if (launch.place.ranks == 1) return std::make_unique<Group>();
  if (launch.rendezvous) return join_store(launch.place, *launch.rendezvous, options);
  return join_mpi(options.patience);
}

std::unique_ptr<Group> join_devices([[maybe_unused]] Group& ranks, [[maybe_unused]] c10::Device device) {
  if constexpr (CKPT_HAS_NCCL) {
    if (ranks.size() > 1 && device.is_cuda()) return join_nccl(ranks, device);
  }
  return nullptr;
}

}  // namespace ckpt::train
