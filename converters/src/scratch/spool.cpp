#include "scratch/spool.h"

#include <algorithm>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"

namespace ckpt {

void check_scratch_limit(std::uint64_t size, std::uint64_t limit) {
  if (size <= limit) return;
  throw Error(
      "reading it takes a scratch file that is larger than the limit of " + format_bytes(limit),
      Hint{"if you trust it, set TMPDIR to a folder with room and CKPT_SCRATCH_LIMIT to a larger size"});
}

void Spool::append(std::string_view bytes) {
  constexpr std::uint64_t most_in_memory = 256 << 10;
  check_scratch_limit(size_ + bytes.size(), limit_);
  if (!file_ && size_ + bytes.size() > most_in_memory) file_.emplace().write(0, std::exchange(memory_, {}));
  if (file_) {
    file_->write(size_, bytes);
  } else {
    memory_ += bytes;
  }
  size_ += bytes.size();
}

void Spool::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (file_) return file_->read(offset, out);
  std::ranges::copy(as_bytes(std::span(memory_)).subspan(offset, out.size()), out.begin());
}

}  // namespace ckpt
