#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "layout/framework.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// `run-wer=0.28-epoch=3-step=2500.ckpt` has the pattern `run-wer=#-epoch=#-step=#.ckpt`. Its counters are 3
/// and 2500: a number with a fraction, or under another label, is a score.
struct NumberedName {
  std::string pattern;
  std::vector<std::int64_t> counters;
  bool has_number = false;
};

bool labels_counter(std::string_view before) {
  if (!before.ends_with('=')) return true;
  const std::string label = lower_case(last_part(before.substr(0, before.size() - 1), "-_=#"));
  return is_one_of(label, {"epoch", "epochs", "step", "steps", "iter", "iteration", "update", "updates"});
}

NumberedName parse_name(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  NumberedName parsed;
  for (std::size_t at = name.find_first_of(digits); at != name.npos; at = name.find_first_of(digits)) {
    std::size_t end = std::min(name.find_first_not_of(digits, at), name.size());
    const bool has_fraction = name.substr(end).starts_with('.') && name.find_first_of(digits, end) == end + 1;
    if (has_fraction) end = std::min(name.find_first_not_of(digits, end + 1), name.size());
    parsed.pattern += name.substr(0, at);
    if (parsed.pattern.ends_with("=-")) parsed.pattern.pop_back();
    if (!has_fraction && labels_counter(parsed.pattern))
      parsed.counters.push_back(parse_integer(name.substr(at, end - at)).value_or(0));
    parsed.pattern += '#';
    parsed.has_number = true;
    name.remove_prefix(end);
  }
  parsed.pattern += name;
  return parsed;
}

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

/// For names that do not tell the order. Only a framework's own record of the step can.
std::int64_t recorded_step(const fs::path& path) {
  if (is_one_of(path.extension().string(), {".pt", ".pth", ".ckpt"})) {
    const Checkpoint checkpoint = read_torch(path);
    const std::string_view step = framework_of(checkpoint).step;
    if (const auto count = step.empty() ? std::nullopt : checkpoint.root.at(step).integer()) return *count;
  }
  throw Error(path, "neither its name nor its contents say when in the run it was saved",
              Hint{"name the files to average, oldest first"});
}

}  // namespace

std::vector<fs::path> last_checkpoints(const fs::path& folder, std::size_t count) {
  std::error_code error;
  std::map<std::string, std::vector<Saved>> all_series;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!may_be_checkpoint(entry)) continue;
    // The 5 of ".h5" numbers nothing.
    const bool is_hdf5 = entry.path().extension() == ".h5";
    const NumberedName parsed =
        parse_name((is_hdf5 ? entry.path().stem() : entry.path().filename()).string());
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
