#include <fmt/format.h>

#include "ckpt/text.h"
#include "io/distant.h"
#include "model/paths.h"
#include "model/storages.h"
#include "support/bytes.h"
#include "support/strings.h"
#include "torch/containers.h"
#include "torch/dialect.h"

namespace ckpt {
namespace {

/// Each storage is its element count and then its bytes, in the order of `keys`.
void supply_storages(const InputFilePtr& file, Cursor& cursor, const Value& keys,
                     const TorchDialect& dialect) {
  if (!keys.sequence()) throw Error("its list of storages is " + repr(keys, 60));
  for (const Value& key : keys.sequence()->items) {
    const auto* found = dialect.storages().find(key_name(key));
    if (!found) throw Error("it lists the unknown storage " + repr(key, 60));
    DeclaredStorage& storage = **found;
    const std::uint64_t start = cursor.position();
    const std::uint64_t size = storage.size();
    const auto open = [file, start, size, count = size / size_of(storage.dtype())] {
      if (load<std::uint64_t>(read_bytes(*file, start, sizeof count).data()) != count) {
        throw Error(
            file->path(),
            fmt::format(
                "the storage at byte {} has another size than its pickle declares; the file is damaged",
                start));
      }
      Cursor(file, start + sizeof count).skip(size);  // throws if it is cut short
      return slice(file, start + sizeof count, size);
    };
    cursor.skip(sizeof(std::uint64_t));
    StoragePtr bytes = is_distant(*file) ? opened_on_need(size, size, open) : open();
    cursor.skip(size);
    storage.supply(std::move(bytes));
  }
}

}  // namespace

bool starts_like_legacy(std::string_view head) {
  // The first pickle is one magic number: in binary, or in decimal under protocols 0 and 1.
  return contains(head.substr(0, 24), "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") ||
         head.starts_with("L119547037146038801333356");
}

TorchContents read_torch_legacy(const InputFilePtr& file) {
  TorchContents contents{.checkpoint = checkpoint_from(*file, "torch-legacy")};
  TorchDialect dialect;
  Cursor cursor(file);
  const auto next = [&] { return unpickle(cursor, dialect, contents.checkpoint); };
  try {
    next();  // the magic number
    if (const Value version = next(); version.integer() != 1001)
      throw Error("it has the unknown version " + repr(version, 60));
    next();  // facts about the writing machine; storages are little-endian whatever they say
    contents.checkpoint.root = next();
  } catch (const Truncated&) {
    throw Truncated(file->path(),
                    fmt::format("truncated after {} bytes, inside its pickle, so no tensor is intact; "
                                "copy it again",
                                format_count(file->size())));
  }
  try {
    supply_storages(file, cursor, next(), dialect);
  } catch (const Truncated&) {
    contents.truncated = true;
  }
  count_storages(dialect, contents);
  if (contents.lost_storages > 0 && !contents.truncated)
    throw Error("a storage that its pickle needs is missing");
  return contents;
}

}  // namespace ckpt
