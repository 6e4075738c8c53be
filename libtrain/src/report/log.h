#pragma once

#include <fstream>
#include <map>
#include <optional>
#include <string>

#include "options/option_group.h"
#include "report/metrics.h"
#include "report/progress_bar.h"
#include "report/tensorboard.h"

namespace ckpt::train {

enum class LogFormat : std::uint8_t { json, simple, tqdm, none };

struct LogOptions {
  OptionGroup in;
  std::string format = in.choice("log-format", "", {"json", "simple", "tqdm", "none"},
                                 "by default a progress bar (tqdm) on a terminal and json elsewhere");
  bool hides_bar = in.flag("no-progress-bar", "on a terminal, print simple lines");
  std::optional<std::string> file = in.text("log-file", "also append JSON lines to this file");
  std::optional<std::string> tensorboard =
      in.text("tensorboard-logdir", "also write TensorBoard events here");

  /// Null if the flag was not given.
  std::optional<LogFormat> given_format() const;
};

/// One line of JSON.
std::string to_json(const Event& event);

/// Sends the metrics of a run to the host, to a file and to TensorBoard.
class Log {
 public:
  explicit Log(const LogOptions& options);

  void write(const Event& event);

  void start_progress(const std::string& label, std::int64_t done, std::int64_t total);
  void show_progress(std::int64_t done, const Metrics& metrics);

 private:
  LogOptions options_;
  LogFormat format_;
  std::ofstream file_;
  std::map<std::string, TensorboardWriter> boards_;
  std::optional<ProgressBar> bar_;
};

}  // namespace ckpt::train
