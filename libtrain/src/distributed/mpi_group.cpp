#include "distributed/mpi_group.h"

#include <c10/core/thread_pool.h>
#include <mpi.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "ckpt/error.h"
#include "distributed/heartbeat.h"

// MPI's default is to end the job at any failure, so no call here has a status to check.

namespace ckpt::train {
namespace {

using namespace std::chrono_literals;

/// MPI counts with an int, and may take a buffer as large as the message.
constexpr std::int64_t most_elements_at_once = 1 << 24;

/// MPI's own waiting spins, and would take a core from the training.
void sleep_until_done(MPI_Request request, std::chrono::microseconds nap) {
  for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), !is_done;)
    std::this_thread::sleep_for(nap);
}

/// mpiexec drops whatever it has not read yet when it hears of an abort.
void wait_until_read(int pipe) {
  struct stat status{};
  if (fstat(pipe, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
  for (int unread = 0, naps = 0; naps < 200 && ioctl(pipe, FIONREAD, &unread) == 0 && unread > 0; ++naps)
    std::this_thread::sleep_for(10ms);
}

/// MPI has no half-precision types.
template <typename Half>
MPI_Op make_half_sum() {
  MPI_Op sum{};
  MPI_Op_create(
      [](void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
        for (int index = 0; index < *count; ++index)
          static_cast<Half*>(sums)[index] += static_cast<const Half*>(terms)[index];
      },
      /*commute=*/1, &sum);
  return sum;
}

Place start_mpi() {
  int has_started = 0;
  MPI_Initialized(&has_started);
  if (has_started)
    throw Error("a process can join MPI's ranks only once", Hint("launch each run on its own"));
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
  if (threading < MPI_THREAD_MULTIPLE) throw Error("this MPI library cannot be called from several threads");

  const auto ask = [](auto question, MPI_Comm among) {
    int answer = 0;
    question(among, &answer);
    return answer;
  };
  MPI_Comm machine{};
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, machine);
  const Place place{.rank = ask(MPI_Comm_rank, MPI_COMM_WORLD),
                    .ranks = ask(MPI_Comm_size, MPI_COMM_WORLD),
                    .local_rank = ask(MPI_Comm_rank, machine),
                    .cores = std::max(1, CPU_COUNT(&cores) / ask(MPI_Comm_size, machine))};
  MPI_Comm_free(&machine);
  return place;
}

Heartbeat::Beat make_beat() {
  MPI_Comm channel{};
  MPI_Comm_dup(MPI_COMM_WORLD, &channel);
  return [channel](bool is_leaving) {
    MPI_Request request{};
    MPI_Iallreduce(MPI_IN_PLACE, &is_leaving, 1, MPI_C_BOOL, MPI_LAND, channel, &request);
    sleep_until_done(request, 10ms);
    return is_leaving;
  };
}

class MpiGroup : public Group {
 public:
  explicit MpiGroup(std::chrono::seconds patience) : Group(start_mpi()) {
    heartbeat_.emplace(*this, make_beat(), patience);
  }

  ~MpiGroup() override {
    heartbeat_.reset();
    MPI_Finalize();
  }

  void start_sum(const at::Tensor& tensor) override {
    const auto [type, sum] = arithmetic_of(tensor.scalar_type());
    start(tensor.view(-1), [type, sum](void* values, int count) {
      MPI_Allreduce(MPI_IN_PLACE, values, count, type, sum, MPI_COMM_WORLD);
    });
  }

  void start_broadcast(const at::Tensor& tensor, std::int64_t root) override {
    start(tensor.view(-1).view(at::kByte), [root](void* bytes, int count) {
      MPI_Bcast(bytes, count, MPI_BYTE, static_cast<int>(root), MPI_COMM_WORLD);
    });
  }

  void wait() override { courier_.waitWorkComplete(); }

 private:
  void abort() const override {
    wait_until_read(STDERR_FILENO);
    close(STDERR_FILENO);  // the cause has been told, and MPI would add only that it was called
    MPI_Abort(MPI_COMM_WORLD, failure_status);
  }

  std::pair<MPI_Datatype, MPI_Op> arithmetic_of(at::ScalarType type) const {
    switch (type) {
      case at::kDouble: return {MPI_DOUBLE, MPI_SUM};
      case at::kFloat: return {MPI_FLOAT, MPI_SUM};
      case at::kHalf: return {MPI_UINT16_T, fp16_sum_};
      case at::kBFloat16: return {MPI_UINT16_T, bf16_sum_};
      default: throw std::logic_error("ranks sum floating-point tensors only");
    }
  }

  template <typename Collective>
  void start(const at::Tensor& flat, Collective collective) {
    courier_.run([pieces = flat.split(most_elements_at_once), collective] {
      MPI_Request all_arrived{};
      MPI_Ibarrier(MPI_COMM_WORLD, &all_arrived);
      sleep_until_done(all_arrived, 50us);
      for (const at::Tensor& piece : pieces) collective(piece.data_ptr(), static_cast<int>(piece.numel()));
    });
  }

  MPI_Op fp16_sum_ = make_half_sum<at::Half>();
  MPI_Op bf16_sum_ = make_half_sum<at::BFloat16>();
  /// MPI moves data only while it is being called, so overlap takes a thread.
  c10::ThreadPool courier_{1};
  std::optional<Heartbeat> heartbeat_;
};

}  // namespace

std::unique_ptr<Group> join_mpi(std::chrono::seconds patience) {
  return std::make_unique<MpiGroup>(patience);
}

}  // namespace ckpt::train
