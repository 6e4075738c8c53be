#include "checkpoints/background_saver.h"

namespace ckpt::train {

void BackgroundSaver::start(Value root, const SavePoint& point, bool is_live) {
  finish();
  is_live_ = is_live;
  write_ = std::async(std::launch::async, save_checkpoint, std::move(root), point, std::cref(options_),
                      std::ref(progress_.emplace()));
}

void BackgroundSaver::release_tensors() {
  while (write_.valid()) {
    const bool is_released = !is_live_ || progress_->snapshot().is_syncing;
    if (write_.wait_for(std::chrono::milliseconds(is_released ? 0 : 1)) == std::future_status::ready)
      finish();
    if (is_released) return;
  }
}

void BackgroundSaver::finish() {
  if (write_.valid()) write_.get();
}

}  // namespace ckpt::train
