#include "scratch/block_cache.h"

#include <unistd.h>

namespace ckpt {

int CachedBlock::this_process() { return ::getpid(); }

CachedBlock::~CachedBlock() {
  // A forked process shares the file, and its parent still reads these bytes.
  if (process_ == this_process()) file_->release(offset_, size_);
}

void CachedBlock::append(std::string_view bytes) {
  file_->write(offset_ + filled_, bytes);
  filled_ += bytes.size();
}

std::shared_ptr<CachedBlock> BlockCache::add(std::uint64_t size) {
  constexpr std::uint64_t page = 4096;
  const std::lock_guard lock(mutex_);
  if (!file_) file_ = std::make_shared<ScratchFile>();
  for (const std::uint64_t limit = scratch_limit(kept_bytes_); !kept_.empty() && kept_bytes_ + size > limit;
       kept_.pop_front())
    kept_bytes_ -= kept_.front()->size();
  kept_.push_back(std::make_shared<CachedBlock>(file_, end_, size));
  kept_bytes_ += size;
  end_ += (size + page - 1) / page * page;
  return kept_.back();
}

}  // namespace ckpt
