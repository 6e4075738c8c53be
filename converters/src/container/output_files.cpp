#include "container/output_files.h"

#include <algorithm>
#include <array>
#include <set>

#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

std::uint64_t size_of(std::span<const PlannedFile> files) {
  std::uint64_t total = 0;
  for (const PlannedFile& file : files) total = checked_add(total, file.size());
  return total;
}

/// The name that the weights would have as one file: model.safetensors, for any of its shards or their index.
std::string unsharded(const std::string& name) {
  constexpr std::string_view index = ".index.json";
  constexpr std::string_view numbers = "-00001-of-00002";
  if (name.ends_with(index)) return name.substr(0, name.size() - index.size());
  const std::string digits = "[0-9][0-9][0-9][0-9][0-9]";
  const std::size_t dot = name.rfind('.');
  if (dot != name.npos && matches_glob("*-" + digits + "-of-" + digits, name.substr(0, dot)))
    return name.substr(0, dot - numbers.size()) + name.substr(dot);
  return name;
}

/// The same for all the files among which Hugging Face's loaders choose.
std::string weights_of(const std::string& name) {
  fs::path path = unsharded(name);
  if (path.filename() == "pytorch_model.bin") return path.replace_filename("model.safetensors").string();
  if (is_one_of(path.filename().string(), {"adapter_model.bin", "diffusion_pytorch_model.bin"}))
    path.replace_extension(".safetensors");
  return path.string();
}

std::vector<std::string> file_names(std::span<const PlannedFile> files) {
  std::vector<std::string> names;
  for (const PlannedFile& file : files) names.push_back(file.name);
  return names;
}

TreeOptions replacing(std::span<const std::string> names, bool overwrite,
                      std::string (*group_of)(const std::string&)) {
  std::set<std::string> groups;
  for (const std::string& name : names) groups.insert(group_of(name));
  return {.overwrite = overwrite,
          .is_stale = [groups = std::move(groups), group_of](const std::string& name) {
            return groups.contains(group_of(name));
          }};
}

void refuse_to_replace_input(std::span<const fs::path> replaced, const WriteJob& job) {
  if (job.options.in_place) return;
  for (const fs::path& path : replaced) refuse_input_as_output(job.draft.checkpoint.source, path);
}

/// --force keeps the files that the output lacks, but transformers would lay some of them over the new model.
void refuse_overriding_files(std::span<const PlannedFile> files, const fs::path& folder) {
  constexpr auto overriding = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"adapter_config.json", "config.json"},
      {"generation_config.json", "config.json"},
      {"added_tokens.json", "tokenizer_config.json"},
      {"chat_template.jinja", "tokenizer_config.json"},
      {"special_tokens_map.json", "tokenizer_config.json"},
      {"tokenizer.json", "tokenizer_config.json"},
  });
  const auto writes = [&](std::string_view name) {
    return std::ranges::count(files, name, &PlannedFile::name) > 0;
  };
  std::vector<std::string> found;
  for (const auto& [name, overridden] : overriding) {
    if (std::error_code ignored; writes(overridden) && !writes(name) && fs::exists(folder / name, ignored))
      found.emplace_back(name);
  }
  if (!found.empty())
    throw Error(folder, "transformers would lay its " + join(found, ", ") + " over the new model",
                Hint{"write to a new folder, or move what is named away"});
}

}  // namespace

int arrival_rank(const std::string& name) {
  if (is_one_of(name, {"model_index.json", "modules.json"})) return 3;
  const bool opens_weights =
      name.ends_with(".index.json") || (unsharded(name) == name && contains(name, "model") &&
                                        is_one_of(last_part(name, "."), {"safetensors", "bin"}));
  return !opens_weights ? 0 : contains(name, "/") ? 1 : 2;
}

TreeOptions replacing_model(std::span<const std::string> names, bool overwrite) {
  return replacing(names, overwrite, weights_of);
}

std::vector<PlannedFile> FileSet::all() const {
  std::vector<PlannedFile> result = files;
  if (index_for) result.push_back(index_for(file_names(files)));
  return result;
}

std::uint64_t write_files(const FileSet& set, WriteJob& job) {
  const std::vector<PlannedFile> files = set.all();
  const fs::path folder = job.path.parent_path();
  job.path = folder / files.back().name;
  for (const PlannedFile& file : files) job.written.push_back(folder / file.name);
  TreeOptions options = replacing(file_names(files), job.file_options().overwrite, unsharded);
  options.shares_folder = true;
  options.index_for = set.index_for;
  // A file that is rewritten in place has no claim on its neighbours.
  if (job.options.in_place) options.is_stale = nullptr;
  const std::vector<fs::path> replaced = files_replaced_by(files, folder, options);
  refuse_to_replace_input(replaced, job);
  if (job.options.dry_run) return size_of(files);

  const bool stands_alone =
      files.size() == 1 && std::ranges::count(replaced, job.path) == std::ssize(replaced);
  if (stands_alone) {
    write_file(files.front(), job.path, job.file_options(), job.progress);
  } else {
    write_tree(files, folder, options, job.progress);
  }
  return size_of(files);
}

std::uint64_t write_folder(std::vector<PlannedFile> files, WriteJob& job, std::vector<std::string> dropped) {
  std::ranges::stable_sort(files, {}, [](const PlannedFile& file) { return arrival_rank(file.name); });
  for (const PlannedFile& file : files) job.written.push_back(job.path / file.name);
  TreeOptions options = replacing_model(file_names(files), job.file_options().overwrite);
  if (job.options.in_place) options.dropped = std::move(dropped);
  if (!job.options.in_place) refuse_overriding_files(files, job.path);
  refuse_to_replace_input(files_replaced_by(files, job.path, options), job);
  if (!job.options.dry_run) write_tree(files, job.path, options, job.progress);
  return size_of(files);
}

}  // namespace ckpt
