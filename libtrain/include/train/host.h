#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "train/events.h"

namespace ckpt::train {

/// The processes that a run needs on this machine.
struct RankStart {
  /// MPICH's mpiexec.
  std::string launcher;
  std::int64_t count = 0;
  /// To be added to their environment.
  std::map<std::string, std::string> variables;
};

/// The program that the library works for. Signals, standard output and new processes are its business alone.
/// Only on_message() can be called from another thread than the one that called the library.
class Host {
 public:
  virtual ~Host() = default;

  /// Gets each line of the log as numbers. Of several ranks, only the first does.
  virtual void on_event(const Event& /*event*/) {}
  /// Gets a note or a warning, without a final newline. By default it goes to standard error.
  virtual void on_message(std::string_view message);
  /// Gets what the command would print on standard output.
  virtual void on_output(std::string_view /*text*/) {}
  /// Gets a line of progress, which the next one replaces.
  virtual void on_status(std::string_view /*line*/) {}

  /// Hears that the updates begin, so that from now on there is work to lose.
  virtual void on_training_start() {}
  /// Is asked after each update. If it says so on any rank, they all save and return.
  virtual bool should_stop() { return false; }
  /// Gives the signal for which it says so, if there is one.
  virtual int stop_signal() { return 0; }

  /// Runs `start.launcher -n start.count PROGRAM`, for a program that makes the present call again, and
  /// returns its exit status. By default it throws.
  virtual int start_ranks(const RankStart& start);
};

/// A host that prints as `ckpt` does. Only a terminal gets the control characters of its output escaped.
class Console : public Host {
 public:
  void on_message(std::string_view message) override;
  /// Throws if the text cannot be written.
  void on_output(std::string_view text) override;
  void on_status(std::string_view line) override;

 private:
  void clear_status();

  std::atomic<bool> shows_status_ = false;
};

/// Makes LibTorch, in the whole process, take large CPU tensors from one stretch of huge pages. Training is
/// faster for it, and stays within its estimate of memory. The library never calls this itself.
void use_tensor_arena();

}  // namespace ckpt::train
