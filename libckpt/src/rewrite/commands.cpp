#include <fmt/format.h>

#include "ckpt/rewrite.h"
#include "ckpt/text.h"

namespace ckpt {
namespace {

std::string path_argument(const std::filesystem::path& path) {
  // A name that starts with a dash would be read as a flag.
  return shell_quote(path.string().starts_with('-') ? "./" + path.string() : path.string());
}

/// A hub's cache is `models--OWNER--NAME/snapshots/REVISION`, and belongs to the hub's client. What lies in
/// it is given the place `NAME`, or its own file name, in the working folder.
std::filesystem::path outside_hub_cache(const std::filesystem::path& path) {
  for (std::filesystem::path above = path; above.has_relative_path(); above = above.parent_path()) {
    const std::string repository = above.parent_path().parent_path().filename().string();
    if (above.parent_path().filename() != "snapshots" || !repository.starts_with("models--")) continue;
    return above == path ? std::filesystem::path(repository.substr(repository.rfind("--") + 2))
                         : path.filename();
  }
  return path;
}

}  // namespace

RewriteOptions strip_options() { return {.drop_optimizer = true, .drop_ema = true, .compact = true}; }

RewriteOptions shrink_options() {
  RewriteOptions options = strip_options();
  options.tie = options.to_cpu = options.only_if_smaller = true;
  options.dtype = DType::float16;
  return options;
}

std::string command_for(const RewriteOptions& options, const std::filesystem::path& input,
                        const std::filesystem::path& output) {
  const bool shrinks = options.to_cpu;
  std::string command = fmt::format("ckpt {} {} -o {}", shrinks ? "shrink" : "strip", path_argument(input),
                                    path_argument(output));
  if (shrinks && !(options.dtype == DType::float16 && options.only_if_smaller)) {
    command += !options.dtype                     ? " --dtype keep"
               : options.dtype == DType::bfloat16 ? " --dtype bf16"
                                                  : " --dtype fp16";
  }
  if (!options.drop_optimizer) command += " --keep-optimizer";
  if (options.drop_optimizer && !options.drop_ema) command += " --keep-ema";
  if (options.use_ema) command += " --use-ema";
  if (shrinks && !options.tie) command += " --no-tie";
  if (options.weights_only) command += " --weights-only";
  for (const std::string& glob : options.keep) command += " --keep " + shell_quote(glob);
  if (options.on_overflow != OnOverflow::keep) {
    command += options.on_overflow == OnOverflow::clamp ? " --on-overflow clamp" : " --on-overflow error";
  }
  return command;
}

std::filesystem::path small_name_for(const Source& source) {
  std::filesystem::path path =
      outside_hub_cache(source.path.has_filename() ? source.path : source.path.parent_path());
  if (source.format == "huggingface") return path += "-small";
  const bool is_one_torch_file = source.format.starts_with("torch-") && source.files.size() == 1;
  const bool keeps_extension = is_one_torch_file || source.format == "hdf5" || source.format == "npz";
  std::string extension = keeps_extension && path.has_extension() ? path.extension().string() : ".pt";
  // A TorchScript archive or a GGUF file cannot be written, but its weights can.
  if (source.format.starts_with("safetensors") || source.format == "torchscript" || source.format == "gguf")
    extension = ".safetensors";
  return path.replace_extension(".small" + extension);
}

}  // namespace ckpt
