#include "checkpoints/save_folder.h"

#include <algorithm>
#include <ranges>

#include "ckpt/checkpoint.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "io/output_file.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

struct NumberedFile {
  double number;
  std::filesystem::path path;
};

/// The files named PREFIX, `count` numbers with _ between them, and .pt; by their last number, highest first.
std::vector<NumberedFile> numbered_files(const SaveOptions& options, std::string_view prefix,
                                         std::size_t count) {
  std::vector<NumberedFile> files;
  for (const auto& file : std::filesystem::directory_iterator(options.folder)) {
    const std::string stem = file.path().stem().string();
    if (file.path().extension() != ".pt" || !stem.starts_with(prefix)) continue;
    const auto parts = split(std::string_view(stem).substr(prefix.size()), "_");
    const auto is_number = [](std::string_view part) {
      return part.find_first_not_of("0123456789.") == std::string_view::npos && parse_number(part);
    };
    if (parts.size() == count && std::ranges::all_of(parts, is_number))
      files.push_back({*parse_number(parts.back()), file.path()});
  }
  std::ranges::sort(files, std::greater(), &NumberedFile::number);
  return files;
}

std::string ranked_prefix(const SaveOptions& options) { return "checkpoint.best_" + options.metric + '_'; }

/// Best first.
std::vector<NumberedFile> ranked_files(const SaveOptions& options) {
  auto files = numbered_files(options, ranked_prefix(options), 1);
  if (!options.maximizes) std::ranges::reverse(files);
  return files;
}

std::optional<std::string> ranked_name(double score, const SaveOptions& options) {
  const auto files = ranked_files(options);
  if (std::ssize(files) >= options.kept_best &&
      !options.is_better(score, files[options.kept_best - 1].number))
    return std::nullopt;
  // As in fairseq, a last digit tells equal scores apart.
  for (int digit = 0;; ++digit) {
    std::string name = fmt::format("{}{:.3f}{}.pt", ranked_prefix(options), score, digit);
    if (!exists(options.folder / name)) return name;
  }
}

std::vector<std::string> due_names(const SavePoint& point, const SaveOptions& options) {
  std::vector<std::string> names;
  if (point.ends_epoch && !options.omits_epochs && point.epoch % options.epoch_interval == 0)
    names.push_back(fmt::format("checkpoint{}.pt", point.epoch));
  if (options.update_interval > 0 && point.updates % options.update_interval == 0)
    names.push_back(fmt::format("checkpoint_{}_{}.pt", point.epoch, point.updates));
  if (point.is_best) names.push_back(options.best_path().filename());
  if (point.score && options.kept_best > 0)
    if (const auto name = ranked_name(*point.score, options)) names.push_back(*name);
  // Last of all, so that a run which is killed between these resumes from before them and writes them again.
  if (!options.omits_last || point.is_interrupted) names.push_back(options.last_path().filename());
  return names;
}

void keep_first(const std::vector<NumberedFile>& files, std::int64_t count) {
  if (count <= 0) return;
  for (const NumberedFile& file : files | std::views::drop(count)) remove(file.path);
}

void prune(const SavePoint& point, const SaveOptions& options) {
  // Files from beyond this point are another run's. Counting them would remove the one just written.
  auto epochs = numbered_files(options, "checkpoint", 1);
  std::erase_if(epochs,
                [&](const NumberedFile& file) { return file.number > static_cast<double>(point.epoch); });
  keep_first(epochs, options.kept_epochs);

  auto intervals = numbered_files(options, "checkpoint_", 2);
  std::erase_if(intervals, [&](const NumberedFile& file) {
    return file.number > static_cast<double>(point.updates) ||
           (options.milestone > 0 && static_cast<std::int64_t>(file.number) % options.milestone == 0);
  });
  keep_first(intervals, options.kept_intervals);
  keep_first(ranked_files(options), options.kept_best);
}

}  // namespace

bool SaveOptions::declare_maximizing() const {
  const bool is_flagged =
      in.flag("maximize-best-checkpoint-metric", "higher scores are better; implied by bleu and accuracy");
  const bool result = is_flagged || metric == "bleu" || metric == "accuracy";
  in.record("maximize_best_checkpoint_metric", result);
  return result;
}

std::unique_ptr<SaveFolderLock> prepare_save_folder(const SaveOptions& options) {
  create_directories(options.folder);
  const OutputFile never_committed(options.last_path(), true);
  return std::make_unique<SaveFolderLock>(options.folder);
}

void save_checkpoint(const Value& root, const SavePoint& point, const SaveOptions& options,
                     Progress& progress) {
  std::optional<Checkpoint> written;
  for (const std::string& name : due_names(point, options)) {
    const std::filesystem::path path = options.folder / name;
    const std::uint64_t bytes = written ? write_torch(written->root, path, {.overwrite = true})
                                        : write_torch(root, path, {.overwrite = true}, progress);
    if (!written) written = read_torch(path);
    note("saved {} ({}, epoch {}, update {})", path.string(), format_bytes(bytes), point.epoch,
         point.updates);
  }
  prune(point, options);
}

}  // namespace ckpt::train
