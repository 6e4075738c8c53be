#include "training/data_watch.h"

#include "ckpt/error.h"
#include "io/input_file.h"
#include "support/strings.h"

namespace ckpt::train {

DataWatch::DataWatch(const Folders& folders, const std::string& subset) {
  for (const std::filesystem::path& folder : folders) {
    add_files(folder, subset);
    add_files(folder / "label", subset);
    for (int input = 0; is_directory(folder / ("input" + std::to_string(input))); ++input)
      add_files(folder / ("input" + std::to_string(input)), subset);
  }
}

void DataWatch::add_files(const std::filesystem::path& folder, const std::string& subset) {
  std::error_code ignored;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = path.filename();
    if (name.starts_with(subset) && is_one_of(last_part(name, "."), {"idx", "bin", "label"}))
      stamps_[path] = stamp_of(path);
  }
}

void DataWatch::check() const {
  for (const auto& [path, stamp] : stamps_) {
    if (stamp_of(path) != stamp) {
      throw Error(
          path, "it has changed since training began",
          Hint{"the checkpoints are untouched by it; run the command again to resume on the new data"});
    }
  }
}

}  // namespace ckpt::train
