#pragma once

#include <thread>

#include "ckpt/progress.h"

namespace ckpt::cli {

/// The progress of this process's one job.
Progress& job_progress();

/// Makes SIGINT, SIGTERM and SIGHUP cancel the job, so that its temporary files are removed.
/// A second signal acts at once.
void cancel_on_signals();
/// Ends the process by the signal that cancelled the job, as a shell expects.
void resume_interruption();

/// While it lives, draws the job's progress on standard error, if that is a terminal and the job is not
/// brief.
class ProgressDisplay {
 public:
  ProgressDisplay();

 private:
  std::jthread thread_;
};

}  // namespace ckpt::cli
