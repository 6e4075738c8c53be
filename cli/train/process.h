#pragma once

#include <string>
#include <vector>

#include "train/host.h"

namespace ckpt::cli {

/// ckpt-train as the library's host: it stops on signals, and starts ranks as copies of itself.
class Process : public train::Console {
 public:
  /// Sets the process up, so there is only one.
  explicit Process(std::vector<std::string> arguments);

  void on_output(std::string_view text) override;
  void on_training_start() override;
  bool should_stop() override { return stop_signal() != 0; }
  int stop_signal() override;
  int start_ranks(const train::RankStart& start) override;

 private:
  std::vector<std::string> arguments_;
};

/// torchrun kills a rank 30 s after it has asked it to stop, which a large save can outlast. Under torchrun,
/// this returns in a child that ends with its parent unless it is stopping already. Call it before any thread
/// starts.
void outlast_torchrun();

}  // namespace ckpt::cli
