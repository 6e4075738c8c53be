#include "io/input_file.h"

#include <fmt/format.h>

#include "model/graph.h"
#include "model/storages.h"

namespace ckpt {

InputFile::InputFile(const std::filesystem::path& path) : path_(path) {
  const auto file = std::make_shared<LocalFile>(path);
  bytes_ = file;
  size_ = file->size();
  stamp_ = file->stamp();
}

InputFile::InputFile(const InputFilePtr& whole, std::uint64_t start, std::uint64_t size)
    : path_(whole->path_), size_(size), stamp_(whole->stamp_) {
  if (start > whole->size_ || size > whole->size_ - start) {
    throw Truncated(path_, fmt::format("truncated: {} bytes are intact, and a part at byte {} needs {}",
                                       whole->size_, start, size));
  }
  bytes_ = slice(whole, start, size);
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset > size_ || out.size() > size_ - offset) {
    throw Truncated(path_, fmt::format("truncated: it ends at byte {}, but its contents go on", size_));
  }
  bytes_->read(offset, out);
}

std::string InputFile::head(std::size_t count) const { return read_bytes(*this, 0, std::min(count, size_)); }

Checkpoint checkpoint_from(const InputFile& file, std::string format) {
  return {.collector = std::make_shared<CycleCollector>(),
          .source = {.path = file.path(),
                     .format = std::move(format),
                     .files = {file.path()},
                     .bytes = file.size(),
                     .stamp = file.stamp()}};
}

}  // namespace ckpt
