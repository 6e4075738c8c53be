#include <fmt/format.h>

#include "ckpt/text.h"
#include "io/zip_format.h"
#include "io/zip_reader.h"
#include "model/graph.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/limits.h"
#include "support/strings.h"
#include "torch/containers.h"
#include "torch/dialect.h"
#include "torch/salvage.h"
#include "torch/script_attributes.h"

namespace ckpt {
namespace {

/// The folder of the outermost data.pkl, with its final slash. Archivers rename and nest it.
std::string root_folder(const ZipArchive& archive) {
  std::optional<std::string> root;
  std::vector<std::string> names;
  for (const ZipEntry& entry : archive.entries()) {
    if ((entry.name == "data.pkl" || entry.name.ends_with("/data.pkl")) &&
        (!root || entry.name.size() < root->size()))
      root = entry.name;
    if (names.size() < 100) names.push_back(entry.name);
  }
  if (root) return root->substr(0, root->rfind('/') + 1);
  throw Error(
      fmt::format("it is a zip archive with no data.pkl, so no checkpoint itself (it holds {}); "
                  "unzip it and open what is inside",
                  names.empty() ? "nothing" : list_some(names)));
}

void check_inflation(const Storage& pickle) {
  if (pickle.size() <= max_inflated_pickle_bytes ||
      pickle.size() / max_pickle_inflation <= pickle.stored_size())
    return;
  throw Error(fmt::format(
      "its pickle expands from {} to {}, past the limit of 200 MB for one that is compressed over 32 times; "
      "if you trust it, zip it again with `zip -0`",
      format_bytes(pickle.stored_size()), format_bytes(pickle.size())));
}

class Reader {
 public:
  Reader(const ZipArchive& archive, TorchContents& contents)
      : archive_(archive), contents_(contents), root_(root_folder(archive)) {}

  bool has(const std::string& name) const { return archive_.find(root_ + name) != nullptr; }

  /// The TorchScript source of a Python module. Empty if the archive lacks it.
  std::string code_of(const std::string& module) const {
    constexpr std::uint64_t longest = 64 << 20;
    const ZipEntry* entry = archive_.find(root_ + "code/" + replace_all(module, ".", "/") + ".py");
    return entry && entry->size <= longest ? read_all(*archive_.open(*entry)) : "";
  }

  /// Reads `name`.pkl, whose storages are in the folder `name`.
  Value read(const std::string& name) {
    const StoragePtr pickle = archive_.open(*archive_.find(root_ + name + ".pkl"));
    check_inflation(*pickle);
    pickle->verify();
    TorchDialect dialect(std::min<long double>(
        1, static_cast<long double>(pickle->stored_size()) / std::max<std::uint64_t>(pickle->size(), 1)));
    Cursor cursor(pickle);
    Value value = unpickle(cursor, dialect, contents_.checkpoint);
    const bool big_endian = is_big_endian();
    const std::string folder = root_ + name + '/';
    for (std::string entry; const auto& [key, storage] : dialect.storages())
      supply(*storage, entry.assign(folder).append(key), big_endian);
    count_storages(dialect, contents_);
    // With 100,000 tensors, the stand-ins would take a tenth of the memory.
    for (TensorRecord* record : all_records(value)) {
      StoragePtr& storage = record->tensor.storage;
      const auto* declared = dynamic_cast<const DeclaredStorage*>(storage.get());
      if (declared && !declared->is_lost()) storage = declared->supplied();
    }
    return value;
  }

 private:
  bool is_big_endian() const {
    const ZipEntry* entry = archive_.find(root_ + "byteorder");
    if (!entry) return false;
    const std::string order = read_bytes(*archive_.open(*entry), 0, std::min<std::uint64_t>(entry->size, 8));
    if (!is_one_of(order, {"little", "big"}))
      throw Error("its byte order is \"" + order + "\"; the file is damaged");
    return order == "big";
  }

  void supply(DeclaredStorage& storage, const std::string& name, bool big_endian) const {
    const ZipEntry* entry = archive_.find(name);
    if (!entry && contents_.truncated) return;
    if (!entry)
      throw Error(fmt::format("its pickle needs the entry {}, which is missing; the file is damaged", name));
    if (entry->size < storage.size()) {
      throw Error(fmt::format("entry {} has {} bytes where its pickle declares {}; the file is damaged", name,
                              entry->size, storage.size()));
    }
    StoragePtr bytes = archive_.open(*entry);
    if (entry->size > storage.size()) bytes = embedded(bytes, 0, storage.size());
    storage.supply(big_endian ? byte_swapped(bytes, component_size(storage.dtype())) : bytes);
  }

  const ZipArchive& archive_;
  TorchContents& contents_;
  std::string root_;
};

}  // namespace

TorchContents read_torch_zip(const InputFilePtr& file, const ReadOptions& options) {
  std::optional<std::vector<ZipEntry>> directory = read_zip_directory(file);
  TorchContents contents{.checkpoint = checkpoint_from(*file, "torch-zip"), .truncated = !directory};
  const ZipArchive archive(file, directory ? std::move(*directory) : salvage_entries(file), options);
  Reader reader(archive, contents);
  Checkpoint& checkpoint = contents.checkpoint;
  checkpoint.root = reader.read("data");
  if (reader.has("constants.pkl")) {
    checkpoint.source.format = "torchscript";
    set_attributes_apart(checkpoint.root, [&](const std::string& module) { return reader.code_of(module); });
    // Freezing moves a module's weights here.
    const Value constants = reader.read("constants");
    Dict* attributes = checkpoint.root.fields();
    if (attributes && !constants["0"].is_none()) attributes->set("@constants", constants);
  }
  return contents;
}

}  // namespace ckpt
