#include "support/chunks.h"

namespace ckpt {

std::vector<std::unique_ptr<Scratch::Buffer>>& Scratch::pool() {
  thread_local std::vector<std::unique_ptr<Buffer>> buffers;
  return buffers;
}

Scratch::Scratch() {
  if (pool().empty()) pool().push_back(std::make_unique_for_overwrite<Buffer>());
  buffer_ = std::move(pool().back());
  pool().pop_back();
}

Scratch::~Scratch() { pool().push_back(std::move(buffer_)); }

}  // namespace ckpt
