#include "format.h"
#include "io/foreign_files.h"

namespace ckpt {

Checkpoint open_checkpoint(const std::filesystem::path& path, const ReadOptions& options) {
  return blaming(path, [&] {
    Candidate candidate{path};
    if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) {
      candidate.file = open_file(path);
      candidate.head = candidate.file->head(head_bytes);
    }
    for (const Reader& reader : all_readers()) {
      if (reader.detect(candidate)) return reader.read(candidate, options);
    }
    throw Error("it is a folder that holds no model or sharded checkpoint; name a file inside it");
  });
}

}  // namespace ckpt
