#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "ckpt/input_progress.h"

namespace ckpt::python {

namespace nb = nanobind;

/// Throws what Python's handler raises, such as KeyboardInterrupt, if a signal has come.
inline void answer_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Runs `work(progress)` on another thread, and answers signals while it waits without the GIL. Interrupted
/// work is cancelled and left to end by itself, so it must own all that it uses, and touch nothing of Python.
template <typename Work>
auto interruptibly(Work work) {
  const auto progress = std::make_shared<Progress>();
  std::packaged_task task([work = std::move(work), progress] {
    const InputProgress downloads(*progress);
    return work(*progress);
  });
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  const auto ends_soon = [&] {
    const nb::gil_scoped_release unlocked;
    return result.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  try {
    while (!ends_soon()) answer_signals();
  } catch (const nb::python_error&) {
    progress->cancel();
    throw;
  }
  return result.get();
}

}  // namespace ckpt::python
