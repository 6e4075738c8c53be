#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "ckpt/url.h"
#include "layout/numbered_name.h"
#include "layout/training_record.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

bool may_be_checkpoint(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename().string();
  // The numbers of best-loss files are scores, and those of shards are parts of one model.
  if (name.starts_with('.') || contains(name, "best") || contains(name, "-of-")) return false;
  std::error_code ignored;
  if (entry.is_directory(ignored)) return name.starts_with("checkpoint") || contains(name, "step");
  return is_one_of(entry.path().extension().string(),
                   {".pt", ".pth", ".ckpt", ".bin", ".th", ".tar", ".safetensors", ".h5", ".npz"});
}

struct Saved {
  std::vector<std::int64_t> counters;
  fs::path path;
};

/// For names that do not tell the order. Only a record of the step can.
std::int64_t recorded_step(const fs::path& path) {
  if (is_one_of(path.extension().string(), {".pt", ".pth", ".ckpt"})) {
    const Checkpoint checkpoint = read_torch(path);
    if (const auto step = training_record({checkpoint}).step) return *step;
  }
  throw Error(path, "neither its name nor its contents say when in the run it was saved",
              Hint{"name the files to average, oldest first"});
}

}  // namespace

std::vector<fs::path> last_checkpoints(const fs::path& folder, std::size_t count) {
  refuse_url(folder, "--last takes a local folder", "name each checkpoint");
  std::error_code error;
  std::map<std::string, std::vector<Saved>> all_series;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!may_be_checkpoint(entry)) continue;
    const NumberedName parsed = parse_numbered_name(entry.path().filename().string());
    if (parsed.has_number) all_series[parsed.pattern].push_back({parsed.counters, entry.path()});
  }
  if (error) throw Error(folder, "--last needs a folder of checkpoints: " + error.message());

  // A run that saves by epoch and by update leaves two series, of which the longer is the finer. One with a
  // suffix, such as NeMo's -EMA, accompanies the one without.
  const auto longest = std::ranges::max_element(all_series, {}, [](const auto& entry) {
    return std::pair(entry.second.size(), -std::ssize(entry.first));
  });
  std::vector<Saved> series = longest == all_series.end() ? std::vector<Saved>() : longest->second;
  if (series.size() < count) {
    throw Error(folder, fmt::format("it holds {}, and --last asks for {}",
                                    format_count(series.size(), "numbered checkpoint"), count));
  }
  std::ranges::sort(series, {}, &Saved::counters);
  if (std::ranges::adjacent_find(series, {}, &Saved::counters) != series.end()) {
    for (Saved& saved : series) saved.counters = {recorded_step(saved.path)};
    std::ranges::sort(series, {}, [](const Saved& saved) { return std::tie(saved.counters, saved.path); });
  }
  std::vector<fs::path> paths;
  for (const Saved& saved : std::span(series).last(count)) paths.push_back(saved.path);
  return paths;
}

}  // namespace ckpt
