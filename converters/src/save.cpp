#include <fmt/format.h>

#include <algorithm>

#include "format.h"
#include "io/output_file.h"
#include "output_folder.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

const Writer* writer_named(std::string_view name) {
  const auto found = std::ranges::find(all_writers(), name, &Writer::name);
  return found == all_writers().end() ? nullptr : &*found;
}

std::string writer_names() {
  std::vector<std::string> names;
  for (const Writer& writer : all_writers()) names.emplace_back(writer.name);
  return join(names, ", ");
}

const Writer& choose_writer(const Source& source, const fs::path& path, const SaveOptions& options) {
  if (options.in_place && options.max_shard_bytes)
    throw Error(path, "shards cannot replace it in place; give -o");
  if (!options.format.empty()) {
    if (const Writer* writer = writer_named(options.format)) return *writer;
    throw Error(
        fmt::format("--to {} is no format that ckpt writes; choose from {}", options.format, writer_names()));
  }
  const std::string extension = lower_case(path.extension().string());
  if (!options.in_place && !extension.empty()) {
    for (const Writer& writer : all_writers()) {
      if (std::ranges::count(split(writer.extensions, " "), extension) > 0) return writer;
    }
  }
  const bool is_foreign =
      is_one_of(extension, {".gguf", ".npy", ".keras", ".onnx", ".jit", ".zip", ".gz", ".json"});
  const std::string_view family = std::string_view(source.format).substr(0, source.format.find('-'));
  const Writer* same = writer_named(options.max_shard_bytes && family != "huggingface" ? "safetensors"
                                    : family.empty()                                   ? "torch"
                                                                                       : family);
  if (same && (options.in_place || !is_foreign)) return *same;
  if (options.in_place)
    throw Error(path, fmt::format("ckpt does not write {}; give another path with -o", source.format));
  throw Error(path, "its name gives no format that ckpt writes; add --to with one of " + writer_names());
}

void refuse_foreign_options(const Writer& writer, const SaveOptions& options) {
  const auto refuse_unless = [&](bool applies, bool given, std::string_view flag) {
    if (given && !applies)
      throw Error(fmt::format("{} does not apply to {} output; leave it out", flag, writer.name));
  };
  const bool is_safetensors = is_one_of(writer.name, {"safetensors", "huggingface"});
  refuse_unless(is_safetensors, options.max_shard_bytes.has_value(), "--max-shard-size");
  refuse_unless(is_safetensors, !options.prefer_names.empty(), "--prefer-name");
  refuse_unless(is_safetensors, options.copy_tied, "--copy-tied");
  refuse_unless(writer.name == "hdf5", options.compression.has_value(), "--compress");
}

bool is_input(const Source& source, const fs::path& path) {
  const auto is_path = [&](const fs::path& input) {
    std::error_code ignored;
    return fs::equivalent(input, path, ignored);
  };
  return is_path(source.path) || std::ranges::any_of(source.files, is_path);
}

}  // namespace

void refuse_input_as_output(const Source& source, const fs::path& path) {
  if (is_input(source, path))
    throw Error(path, "it is the input; give another path, or replace it with --in-place");
}

std::vector<OutputFormat> output_formats() {
  std::vector<OutputFormat> formats;
  for (const Writer& writer : all_writers()) {
    formats.push_back({std::string(writer.name), std::string(split(writer.extensions, " ").front()),
                       std::string(writer.description)});
  }
  return formats;
}

void check_destination(const Source& source, const fs::path& path, const SaveOptions& options) {
  const Writer& writer = choose_writer(source, path, options);
  refuse_foreign_options(writer, options);
  if (!options.in_place) refuse_input_as_output(source, path);
  if (options.in_place && source.files.size() > 1) {
    throw Error(
        path,
        "it is spread over several files, which cannot be replaced all at once; write a new copy with -o");
  }
  if (options.in_place && !source.warnings.empty()) {
    throw Error(path, "replacing it would lose what ckpt cannot read (" + source.warnings.front() +
                          "); write a new copy with -o");
  }
  const bool is_folder = writer.name == "huggingface" || (options.max_shard_bytes && !path.has_extension());
  if (!is_folder) return check_writable(path, options.overwrite || options.in_place);
  for (const fs::path& file : old_model_in(path)) {
    if (is_input(source, file))
      throw Error(file,
                  "it is the input, and a new model in its folder would remove it; give another folder");
  }
  check_folder_writable(path, options.overwrite || options.in_place);
}

SaveReport save(Rewrite draft, const fs::path& path, const SaveOptions& options, Progress& progress) {
  const Source source = draft.checkpoint.source;
  check_destination(source, path, options);
  const Writer& writer = choose_writer(source, path, options);
  // In place means the file itself, not a link to it such as checkpoint_last.pt.
  std::error_code ignored;
  const fs::path target =
      options.in_place && fs::is_symlink(path, ignored) ? fs::canonical(path, ignored) : path;
  WriteJob job{draft, target, options, progress};
  const std::uint64_t size = blaming(source.path, [&] { return writer.write(job); });

  std::vector<Share> steps;
  std::int64_t unexplained = growth(size, source.bytes);
  for (const Share& step : draft.steps) {
    const auto same = std::ranges::find(steps, step.code, &Share::code);
    (same == steps.end() ? steps.emplace_back(Share{step.code}) : *same).bytes += step.bytes;
    unexplained -= step.bytes;
  }
  steps.push_back({"overhead", unexplained});
  std::erase_if(steps, [](const Share& step) { return step.bytes == 0; });
  draft.warnings.insert(draft.warnings.begin(), source.warnings.begin(), source.warnings.end());
  return {options.in_place ? path : job.path,
          std::string(writer.name),
          options.dry_run,
          source.bytes,
          size,
          job.is_estimate,
          std::move(steps),
          std::move(draft.cast),
          std::move(draft.notes),
          std::move(draft.warnings)};
}

}  // namespace ckpt
