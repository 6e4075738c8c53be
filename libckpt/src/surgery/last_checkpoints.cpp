#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ckpt/surgery.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// `checkpoint_3_2500.pt` has the pattern `checkpoint_#_#.pt` and the numbers 3 and 2500.
struct NumberedName {
  std::string pattern;
  std::vector<std::int64_t> numbers;
};

NumberedName parse_name(std::string_view name) {
  constexpr std::string_view digits = "0123456789";
  NumberedName parsed;
  for (std::size_t at = name.find_first_of(digits); at != name.npos; at = name.find_first_of(digits)) {
    const std::size_t end = std::min(name.find_first_not_of(digits, at), name.size());
    parsed.pattern.append(name.substr(0, at)).append("#");
    parsed.numbers.push_back(parse_integer(name.substr(at, end - at)).value_or(0));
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

}  // namespace

std::vector<fs::path> last_checkpoints(const fs::path& folder, std::size_t count) {
  std::error_code error;
  std::map<std::string, std::map<std::vector<std::int64_t>, fs::path>> series;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!may_be_checkpoint(entry)) continue;
    const NumberedName parsed = parse_name(entry.path().filename().string());
    // The 5 of ".h5" numbers nothing.
    if (parsed.numbers.size() > (entry.path().extension() == ".h5" ? 1U : 0U))
      series[parsed.pattern][parsed.numbers] = entry.path();
  }
  if (error) throw Error(folder, "--last needs a folder of checkpoints: " + error.message());

  // A run that saves by epoch and by update leaves two series. The longer one is the finer.
  const auto longest =
      std::ranges::max_element(series, {}, [](const auto& entry) { return entry.second.size(); });
  const std::size_t found = longest == series.end() ? 0 : longest->second.size();
  if (found < count) {
    throw Error(folder, fmt::format("it holds {}, and --last asks for {}",
                                    format_count(found, "numbered checkpoint"), count));
  }
  std::vector<fs::path> paths;
  if (found == 0) return paths;
  for (const auto& [numbers, path] : longest->second) paths.push_back(path);
  paths.erase(paths.begin(), paths.end() - static_cast<std::ptrdiff_t>(count));
  return paths;
}

}  // namespace ckpt
