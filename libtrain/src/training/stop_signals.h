#pragma once

namespace ckpt::train {

/// While one exists, SIGTERM, SIGINT and SIGUSR1 are noted and do not end the process.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// The last signal that came, or 0.
  static int received();
  static bool includes(int signal);
};

}  // namespace ckpt::train
