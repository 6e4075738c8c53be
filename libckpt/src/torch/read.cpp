#include <fmt/format.h>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "io/foreign_files.h"
#include "io/read_ahead.h"
#include "io/tar_reader.h"
#include "io/zip_reader.h"
#include "support/limits.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

[[noreturn]] void refuse(const InputFile& file, std::string_view head) {
  if (head.empty()) throw Truncated(file.path(), "truncated: the file is empty, so nothing is intact");
  if (const auto explanation = explain_foreign_file(head)) throw Error(*explanation);
  if (std::string_view("PK\x03\x04").starts_with(head) || (head.size() < 32 && head[0] == '\x80')) {
    throw Truncated(file.path(), "truncated: it ends inside its first header, so nothing is intact");
  }
  if (head[0] == '\x80') throw Error("it starts like a pickle, but torch.save did not write it");
  throw Error(fmt::format("it is in no checkpoint format that ckpt knows; it starts with \"{}\"",
                          printable(head.substr(0, 16))));
}

}  // namespace

void count_storages(const TorchDialect& dialect, TorchContents& contents) {
  for (const auto& [key, storage] : dialect.storages()) {
    ++contents.storages;
    contents.bytes = checked_add(contents.bytes, storage->size());
    contents.lost_storages += storage->is_lost() ? 1 : 0;
    contents.lost_bytes += storage->is_lost() ? storage->size() : 0;
  }
}

TorchContents read_torch_contents(const InputFilePtr& file, const ReadOptions& options) {
  return blaming(file->path(), [&] {
    const std::string head = peek(*file, 0, head_bytes);
    if (starts_like_zip(head)) return read_torch_zip(file, options);
    if (starts_like_legacy(head)) return read_torch_legacy(file);
    if (starts_like_tar(head)) return read_torch_tar(file);
    refuse(*file, head);
  });
}

std::string describe_truncation(const TorchContents& contents) {
  return fmt::format("truncated after {} bytes: {} of its {} ({} of {}) are intact",
                     format_count(contents.checkpoint.source.bytes),
                     format_count(contents.storages - contents.lost_storages),
                     format_count(contents.storages, "storage"),
                     format_bytes(contents.bytes - contents.lost_bytes), format_bytes(contents.bytes));
}

Checkpoint read_torch(const InputFilePtr& file, const ReadOptions& options) {
  TorchContents contents = read_torch_contents(file, options);
  if (!contents.truncated) return std::move(contents.checkpoint);
  throw Truncated(file->path(), describe_truncation(contents),
                  Hint{"copy it again, or save what is whole with `ckpt recover`"});
}

Checkpoint salvage_torch(const InputFilePtr& file) {
  TorchContents contents = read_torch_contents(file, {});
  if (contents.truncated && contents.lost_storages == 0)
    contents.checkpoint.source.warnings.push_back(
        coded("damaged_input", "the input was cut short, but only after its last tensor"));
  return std::move(contents.checkpoint);
}

Checkpoint read_torch(const std::filesystem::path& path, const ReadOptions& options) {
  return read_torch(open_file(path), options);
}

}  // namespace ckpt
