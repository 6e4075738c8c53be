#include "analysis/suggested_commands.h"

#include <fmt/format.h>

#include <cstdlib>

#include "ckpt/rewrite.h"
#include "ckpt/text.h"
#include "ckpt/url.h"
#include "io/destination.h"
#include "layout/folder_inventory.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string path_argument(const std::filesystem::path& path) {
  // A name that starts with a dash would be read as a flag.
  return shell_quote(path.string().starts_with('-') ? "./" + path.string() : path.string());
}

/// What lies in a cache is given a place in the working folder, or else at home: under its own name, or as
/// `NAME` if it is the Hub's `models--OWNER--NAME/snapshots/REVISION`.
std::filesystem::path outside_cache(const std::filesystem::path& path) {
  if (!is_in_cache(path)) return path;
  std::error_code ignored;
  const std::filesystem::path whole =
      (std::filesystem::absolute(path, ignored) / "").lexically_normal().parent_path();
  const std::string repository = whole.parent_path().parent_path().filename().string();
  const bool is_revision =
      whole.parent_path().filename() == "snapshots" && repository.starts_with("models--");
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home && is_in_cache(".") ? home : "") /
         (is_revision ? repository.substr(repository.rfind("--") + 2) : whole.filename().string());
}

/// The last part of a URL, without a query or a revision, as a name in the working folder.
std::filesystem::path local_name_for(std::string url) {
  url.resize(std::min(url.size(), url.find('?')));
  std::string name(last_part(url.substr(0, url.find_last_not_of('/') + 1), "/"));
  if (url.starts_with("hf:")) name.resize(std::min(name.size(), name.find('@')));
  return name;
}

/// Nothing is written into an archive, and no output is one.
std::filesystem::path outside_archive(std::filesystem::path path) {
  std::error_code ignored;
  for (std::filesystem::path above = path.parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    if (is_regular_file(above, ignored)) return above.replace_filename(path.filename());
  }
  if (is_directory(path, ignored)) return path;
  if (is_one_of(path.extension().string(), {".gz", ".bz2", ".xz", ".zst"})) path.replace_extension();
  return path;
}

}  // namespace

RewriteOptions strip_options() { return {.drop_optimizer = true, .drop_ema = true, .compact = true}; }

RewriteOptions shrink_options() {
  RewriteOptions options = strip_options();
  options.tie = options.to_cpu = options.only_if_smaller = options.release = true;
  options.dtype = DType::float16;
  return options;
}

std::string command_for(const RewriteOptions& options, const std::filesystem::path& input,
                        const std::filesystem::path& output) {
  const bool shrinks = options.release;
  std::string command = fmt::format("ckpt {} {} -o {}", shrinks ? "shrink" : "strip", path_argument(input),
                                    path_argument(output));
  if (shrinks && !(options.dtype == DType::float16 && options.only_if_smaller)) {
    command += !options.dtype                     ? " --dtype keep"
               : options.dtype == DType::bfloat16 ? " --dtype bf16"
                                                  : " --dtype fp16";
  }
  if (!options.drop_optimizer) command += " --keep-optimizer";
  if (options.drop_optimizer && !options.drop_ema) command += " --keep-ema";
  if (options.drop_any_ema) command += " --drop-ema";
  if (options.use_ema) command += " --use-ema";
  if (shrinks && !options.tie) command += " --no-tie";
  if (options.tie_any) command += " --tie";
  if (options.scrub) command += " --scrub";
  if (options.weights_only) command += " --weights-only";
  for (const std::string& glob : options.keep) command += " --keep " + shell_quote(glob);
  if (options.on_overflow != OnOverflow::keep) {
    command += options.on_overflow == OnOverflow::clamp ? " --on-overflow clamp" : " --on-overflow error";
  }
  return command;
}

std::string drop_command_for(const Source& source, const std::vector<std::string>& paths) {
  std::string command =
      fmt::format("ckpt edit {} -o {}", path_argument(source.path), path_argument(small_name_for(source)));
  for (const std::string& path : paths) {
    // A name's own brackets and wildcards must match themselves. Only `subfolder/*` means a pattern.
    const std::size_t literal = path.size() - (path.ends_with("/*") ? 1 : 0);
    std::string glob;
    for (std::size_t index = 0; index < path.size(); ++index) {
      if (index < literal && contains("*?[\\", std::string_view(&path[index], 1))) glob += '\\';
      glob += path[index];
    }
    command += (glob.starts_with('-') ? " --drop=" : " --drop ") + shell_quote(glob);
  }
  return command;
}

std::filesystem::path small_name_for(const Source& source) {
  std::filesystem::path path =
      is_url(source.path)
          ? local_name_for(source.path)
          : outside_cache(source.path.has_filename() ? source.path : source.path.parent_path());
  // A pack keeps the format of what it holds, and nothing is written into it.
  path = replace_all(path.string(), ".ckpack/", "-");
  if (path.extension() == ".ckpack") path.replace_extension();
  path = outside_archive(path);
  if (is_model_tree(source)) {
    if (is_one_of(path.extension().string(), {".tar", ".tgz", ".zip", ".nemo"})) path.replace_extension();
    return path += "-small";
  }
  // Keras 3 tells its weights files by both extensions.
  if (source.format == "keras" || path.string().ends_with(".weights.h5")) {
    if (source.format != "keras") path.replace_extension();
    return path.replace_extension(".small.weights.h5");
  }
  const bool is_one_torch_file = source.format.starts_with("torch-") && source.files.size() == 1;
  const bool keeps_extension = is_one_torch_file || source.format == "hdf5" || source.format == "npz";
  std::string extension = keeps_extension && path.has_extension() ? path.extension().string() : ".pt";
  // A TorchScript archive or a GGUF file cannot be written, but its weights can.
  if (source.format.starts_with("safetensors") || source.format == "torchscript" || source.format == "gguf")
    extension = ".safetensors";
  return path.replace_extension(".small" + extension);
}

}  // namespace ckpt
