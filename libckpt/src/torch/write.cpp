#include <fmt/format.h>

#include "ckpt/checkpoint.h"
#include "io/zip_writer.h"
#include "torch/speller.h"

namespace ckpt {

std::uint64_t write_torch(const Value& root, const std::filesystem::path& path, const WriteOptions& options,
                          Progress& progress) {
  TorchPickle pickle = blaming(path, [&] { return pickle_for_torch(root); });
  // There is no .format_version: given one, PyTorch works out offsets from its own writer's exact layout
  // instead of reading them, and would load wrong values without a word.
  std::vector<ZipMember> members = {{"archive/data.pkl", std::move(pickle.bytes)},
                                    {"archive/byteorder", make_storage("little")}};
  members.reserve(pickle.storages.size() + 3);
  for (std::size_t key = 0; key < pickle.storages.size(); ++key) {
    members.push_back({fmt::format("archive/data/{}", key), std::move(pickle.storages[key])});
  }
  members.push_back({"archive/version", make_storage("3\n")});
  return write_zip(members, path, options, progress);
}

}  // namespace ckpt
