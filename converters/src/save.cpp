#include <fmt/format.h>

#include <algorithm>

#include "analysis/digests.h"
#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "container/format.h"
#include "container/json_values.h"
#include "folder/folder.h"
#include "foreign/foreign.h"
#include "io/destination.h"
#include "io/input_file.h"
#include "io/output_file.h"
#include "io/output_tree.h"
#include "layout/model_home.h"
#include "pack/pack_format.h"
#include "rewrite/guard.h"
#include "rewrite/ties.h"
#include "shards/shards.h"
#include "support/limits.h"
#include "support/parallel.h"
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

/// Null for a name such as Qwen2.5-7B, whose dot starts no extension.
const Writer* writer_by_extension(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  for (const Writer& writer : all_writers()) {
    if (!extension.empty() && std::ranges::count(split(writer.extensions, " "), extension) > 0)
      return &writer;
  }
  return nullptr;
}

/// The one that keeps the source's format, or else the first that can write the shards that were asked for.
const Writer* default_writer(const Source& source, const SaveOptions& options) {
  const std::string_view family = std::string_view(source.format).substr(0, source.format.find('-'));
  const Writer* same =
      family.empty() ? &all_writers().front()
                     : writer_named(family == "folder" || home_of_model(source) ? "huggingface" : family);
  if (!options.max_shard_bytes || (same && same->shards)) return same;
  return &*std::ranges::find_if(all_writers(), &Writer::shards);
}

const Writer& choose_writer(const Source& source, const fs::path& path, const SaveOptions& options) {
  if (!options.format.empty()) {
    if (const Writer* writer = writer_named(options.format)) return *writer;
    throw Error(fmt::format("--to {} is no format that ckpt writes", options.format),
                Hint{"choose from " + writer_names()});
  }
  const Writer* same = default_writer(source, options);
  if (options.in_place) {
    if (same) return *same;
    throw Error(path, "ckpt does not write " + source.format, Hint{"give another path with -o"});
  }
  if (const Writer* named = writer_by_extension(path)) return *named;
  if (path.extension() == ".ckpack")
    throw Error(path, "only `ckpt pack` writes a pack", Hint{"write a checkpoint, and then pack that"});
  const bool is_foreign = is_one_of(
      lower_case(path.extension().string()),
      {".npy", ".keras", ".onnx", ".jit", ".zip", ".gz", ".json", ".nemo", ".tgz", ".bz2", ".xz", ".zst"});
  if (same && !is_foreign) return *same;
  throw Error(path,
              "its name gives no format that ckpt writes" +
                  (same ? "" : ", and the input's, " + source.format + ", is none"),
              Hint{"add --to with one of " + writer_names()});
}

bool is_folder_output(const Writer& writer, const fs::path& path, const SaveOptions& options) {
  return writer.writes_folder() || (options.max_shard_bytes && !writer_by_extension(path));
}

void refuse_foreign_options(const Writer& writer, const SaveOptions& options) {
  const auto refuse_unless = [&](bool applies, bool given, std::string_view flag) {
    if (given && !applies)
      throw Error(fmt::format("{} does not apply to {} output", flag, writer.name), Hint{"leave it out"});
  };
  refuse_unless(writer.shards, options.max_shard_bytes.has_value(), "--max-shard-size");
  refuse_unless(writer.shards, !options.prefer_names.empty(), "--prefer-name");
  refuse_unless(writer.shards, options.copy_tied, "--copy-tied");
  refuse_unless(writer.compresses, options.compression.has_value(), "--compress");
  refuse_unless(writer.quantizes, options.quantize, "--quantize");
}

void check_in_place(const Source& source, const Writer& writer, const fs::path& path,
                    const SaveOptions& options) {
  const Hint copy{"write a new copy with -o"};
  if (is_packed(path)) throw Error(path, "a pack is never changed in place", copy);
  if (is_archived(path)) throw Error(path, "an archive is never changed in place", copy);
  if (holds_shards(source)) throw Error(path, "the ranks' shards are never changed in place", copy);
  if (!writer.writes_folder() && options.max_shard_bytes)
    throw Error(path, "shards cannot replace it in place", copy);
  if (!writer.writes_folder() && source.files.size() > 1)
    throw Error(path, "it is spread over several files, which cannot be replaced all at once", copy);
  if (!source.warnings.empty())
    throw Error(path,
                "replacing it would lose what ckpt cannot read (" +
                    std::string(warning_sentence(source.warnings.front())) + ")",
                copy);
}

fs::path target_of(const fs::path& path, const SaveOptions& options) {
  return options.in_place ? file_replaced_in_place(path) : path;
}

bool is_input(const Source& source, const fs::path& path) {
  const auto is_path = [&](const fs::path& input) {
    std::error_code ignored;
    return fs::equivalent(input, path, ignored);
  };
  return is_path(source.path) || std::ranges::any_of(source.files, is_path);
}

void enforce_max_error(const std::optional<CastOutcome>& cast, std::optional<double> limit) {
  if (!cast || !limit || cast->max_error <= *limit) return;
  throw Error(fmt::format("the cast to {} moves a value of {} by {}, which is more than --max-error {}",
                          name_of(cast->dtype), cast->max_error_path, cast->max_error, *limit),
              Hint{"nothing was written; keep that weight in a wider dtype, or raise the limit"});
}

void spell_out_json(Rewrite& draft) {
  for (FolderFile& file : draft.checkpoint.source.folder) {
    if (!draft.edited_json.contains(file.name)) continue;
    file.contents = make_storage(to_json(file.json, JsonStyle::indented));
    file.is_changed = true;
  }
}

/// From the disk, so that the hashes are of what a reader will find there.
std::vector<WrittenFile> hash_output(const WriteJob& job) {
  std::vector<fs::path> paths = job.written.empty() && !job.is_folder ? std::vector{job.path} : job.written;
  std::ranges::sort(paths);
  std::vector<WrittenFile> files(paths.size());
  parallel_for(paths.size(), [&](std::size_t index) {
    const InputFilePtr file = open_file(paths[index]);
    const Tensor bytes = make_tensor(DType::uint8, {static_cast<std::int64_t>(file->size())}, file);
    // The output is in place, so it is too late to cancel.
    files[index] = {paths[index], file->size(), sha256(bytes, Progress::unwatched())};
  });
  return files;
}

}  // namespace

void refuse_input_as_output(const Source& source, const fs::path& path) {
  if (is_input(source, path))
    throw Error(path, "it is the input", Hint{"give another path, or --in-place if the command has that"});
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
  refuse_url(path, "ckpt writes only local files", "write a copy here with -o, and then upload it");
  refuse_false_format(source, path, options);
  const Writer& writer = choose_writer(source, path, options);
  refuse_foreign_options(writer, options);
  refuse_broken_folder(source);
  if (const auto set = set_around(path))
    throw Error(path, "it is a shard of " + set->string() + ", whose other shards need it as it is",
                Hint{"write to another path with -o"});
  options.in_place ? check_in_place(source, writer, path, options) : refuse_input_as_output(source, path);
  const auto check = is_folder_output(writer, path, options) ? check_folder_writable : check_writable;
  check(target_of(path, options), options.overwrite || options.in_place);
}

SaveReport save(Rewrite draft, const fs::path& path, const SaveOptions& options, Progress& progress) {
  const Source source = draft.checkpoint.source;
  check_destination(source, path, options);
  const Writer& writer = choose_writer(source, path, options);
  WriteJob job{draft, target_of(path, options), options, progress, is_folder_output(writer, path, options)};
  const std::uint64_t size = blaming(source.path, [&] {
    enforce_max_error(draft.cast, options.max_error);
    pass_guard(draft);
    spell_out_json(draft);
    prepare_joined(job, writer);
    if (!writer.mirrors_folder) {
      leave_other_files(draft, !writer.maps_model);
      if (writer.weights_only) untie(draft);
    }
    report_ties(draft);
    warn_of_lost_graph(draft);
    return writer.write(job);
  });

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
          std::move(draft.warnings),
          options.hash && !options.dry_run ? hash_output(job) : std::vector<WrittenFile>()};
}

}  // namespace ckpt
