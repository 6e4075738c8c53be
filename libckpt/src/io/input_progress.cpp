#include "ckpt/input_progress.h"

#include <utility>

namespace ckpt {
namespace {

thread_local Progress* innermost_progress = nullptr;

}  // namespace

InputProgress::InputProgress(Progress& progress) : outer_(std::exchange(innermost_progress, &progress)) {}

InputProgress::~InputProgress() { innermost_progress = outer_; }

Progress& InputProgress::current() {
  return innermost_progress ? *innermost_progress : Progress::unwatched();
}

}  // namespace ckpt
