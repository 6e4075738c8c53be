// PyTorch's local headers hold no sizes: those follow the data, in a descriptor. So the pickle is measured by
// reading it, the storages by what it declares, and the few small entries by searching for their descriptor.

#include "torch/salvage.h"

#include <fmt/format.h>

#include "ckpt/text.h"
#include "io/zip_format.h"
#include "model/storages.h"
#include "support/strings.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

class Salvager {
 public:
  explicit Salvager(const InputFilePtr& file)
      : file_(file), cursor_(file), scratch_(checkpoint_from(*file, "")) {}

  std::vector<ZipEntry> run() && {
    try {
      while (std::optional<ZipEntry> entry = read_local_header(cursor_)) {
        if (!take(*entry)) break;
      }
    } catch (const Truncated&) {  // NOLINT(bugprone-empty-catch): the end of the file is where the walk ends
    }
    return std::move(entries_);
  }

 private:
  bool take(ZipEntry& entry) {
    if ((entry.flags & zip::descriptor_flag) == 0) {
      cursor_.skip(entry.stored_size);
      entries_.push_back(entry);
      return true;
    }
    const std::optional<std::uint64_t> size = entry.method == zip::stored ? measure(entry) : std::nullopt;
    if (!size) return false;
    entry.size = entry.stored_size = *size;
    cursor_.seek(entry.offset);
    cursor_.skip(*size);
    // Anything else than the descriptor, such as the zeros that a crash leaves, puts the data in doubt too.
    const std::string signature = cursor_.read_string(std::min<std::uint64_t>(4, cursor_.remaining()));
    if (!std::string_view("PK\x07\x08").starts_with(signature)) return false;
    entry.checksum = cursor_.remaining() >= 4 ? cursor_.read<std::uint32_t>() : 0;
    entries_.push_back(entry);
    // Two sizes follow, which are 64 bits wide for large entries and for those that lie past 4 GiB.
    cursor_.skip(8);
    if (*size >= zip::see_zip64 || !is_at_header()) cursor_.skip(8);
    return true;
  }

  bool is_at_header() const { return read_bytes(*file_, cursor_.position(), 4) == "PK\x03\x04"; }

  std::optional<std::uint64_t> measure(const ZipEntry& entry) {
    const std::string key(last_part(entry.name, "/"));
    if (key == "data.pkl") {
      unpickle(cursor_, dialect_, scratch_);
      return cursor_.position() - entry.offset;
    }
    const auto* declared = dialect_.storages().find(key);
    if (declared && entry.name.ends_with("data/" + key)) return (*declared)->size();
    const std::string window = cursor_.read_string(std::min<std::uint64_t>(4096, cursor_.remaining()));
    const std::size_t end = window.find("PK\x07\x08");
    return end == std::string::npos ? std::nullopt : std::optional(end);
  }

  InputFilePtr file_;
  Cursor cursor_;
  Checkpoint scratch_;
  TorchDialect dialect_;
  std::vector<ZipEntry> entries_;
};

}  // namespace

std::vector<ZipEntry> salvage_entries(const InputFilePtr& file) {
  std::vector<ZipEntry> entries = Salvager(file).run();
  for (const ZipEntry& entry : entries) {
    if (last_part(entry.name, "/") == "data.pkl") return entries;
  }
  throw Truncated(file->path(),
                  fmt::format("truncated after {} bytes: the zip directory is missing and no whole "
                              "data.pkl precedes the cut, so no tensor is intact; copy it again",
                              format_count(file->size())));
}

}  // namespace ckpt
