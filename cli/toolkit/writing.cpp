#include "writing.h"

#include <cmath>

#include "ckpt/byte_count.h"
#include "ckpt/url.h"
#include "help.h"
#include "terminal.h"

namespace ckpt::cli {
namespace {

Written write(const Invocation& invocation, const Transform& transform) {
  Written written;
  Rewrite draft = transform(invocation, written);
  // A dry run needs no -o.
  const auto output = invocation.output.empty() ? small_name_for(draft.checkpoint.source) : invocation.output;
  SaveOptions options = invocation.save;
  options.overwrite = options.overwrite || invocation.output.empty();
  options.hash = invocation.json;
  written.report = save(std::move(draft), output, options, job_progress());
  return written;
}

void add_adapter_flags(CLI::App& app, Invocation& given) {
  app.option_defaults()->group("Input");
  CLI::Option* adapter =
      add_path(app, "--adapter", given.adapter, "FOLDER", "Merge this LoRA into it, as `ckpt merge` does")
          ->check([](const std::string& path) { return path.empty() ? "it names no folder" : ""; });
  if (CLI::Option* in_place = app.get_option_no_throw("--in-place")) adapter->excludes(in_place);
  app.add_option("--adapter-scale", given.merge.scale, "Multiply the LoRA by X")
      ->option_text("X")
      ->needs(adapter);
}

}  // namespace

CLI::App& add_writer(CommandLine& line, const char* name, const char* description, Transform transform,
                     WriterFlags flags) {
  const auto ignores_checksums = std::make_shared<bool>();
  const auto action = [transform = std::move(transform), flags, ignores_checksums](Invocation& invocation) {
    if (invocation.save.in_place) invocation.output = invocation.inputs.front();
    if (invocation.output.empty() && !invocation.save.dry_run)
      throw Error(std::string("say where to write with -o OUT") +
                  (flags.in_place ? ", or use --in-place" : ""));
    refuse_url(invocation.output, "ckpt writes only local files",
               "write a copy here with -o, and then upload it");
    invocation.read.verify_checksums = !*ignores_checksums;
    cancel_on_signals();
    const Written written = report(invocation, [&] { return write(invocation, transform); });
    std::ranges::for_each(written.report.warnings, print_warning);
    return 0;
  };
  CLI::App& app = line.add_command("Writing", name, description, action, flags.operands);
  Invocation& given = line.invocation;
  SaveOptions& save = given.save;
  app.option_defaults()->group("Output");
  CLI::Option* output =
      add_path(app, "-o,--output", given.output, "OUT", "Where to write; its extension gives the format");
  std::vector<std::string> formats;
  for (const OutputFormat& format : output_formats()) formats.push_back(format.name);
  one_of(formats, app.add_option(flags.format_flag, save.format, "The format to write"));
  app.add_flag("--dry-run", save.dry_run, "Report, and write nothing");
  app.add_flag("--force", save.overwrite, "Replace OUT if it exists");
  if (flags.in_place) app.add_flag("--in-place", save.in_place, "Replace the input")->excludes(output);
  if (flags.ignore_checksums)
    app.add_flag("--ignore-checksums", *ignores_checksums, "Copy bytes that fail their checksum");

  if (flags.adapter) add_adapter_flags(app, given);

  app.option_defaults()->group("For some formats");
  app.add_option_function<std::string>(
         "--max-shard-size",
         [&](const std::string& text) { save.max_shard_bytes = parse_bytes("--max-shard-size", text); },
         "safetensors: split into files of at most this size, such as 2GB or 500MiB")
      ->option_text("SIZE");
  CLI::Option* prefer =
      add_list(app, "--prefer-name", save.prefer_names, "GLOB", "safetensors: of tied names, store this one");
  app.add_flag("--copy-tied", save.copy_tied, "safetensors: store a copy under each tied name")
      ->excludes(prefer);
  app.add_option_function<int>(
         "--compress", [&](int level) { save.compression = level; }, "HDF5: the deflate level, from 1 to 9")
      ->check(CLI::Range(1, 9))
      ->option_text("LEVEL");
  one_of({"int8"}, app.add_option_function<std::string>(
                       "--quantize,--quantization", [&](const std::string&) { save.quantize = true; },
                       "CTranslate2: store the matrices in this type"));
  app.option_defaults()->group(own_flags);
  return app;
}

void add_max_error(CLI::App& app, SaveOptions& save) {
  const auto set = [&save](double limit) {
    if (std::isnan(limit) || limit < 0) throw Error("--max-error takes a number that is 0 or more");
    save.max_error = limit;
  };
  app.add_option_function<double>("--max-error", set, "Fail if the cast moves any value by more")
      ->option_text("X");
}

Rewrite with_adapter(Rewrite draft, const Invocation& invocation) {
  if (invocation.adapter.empty()) return draft;
  return merge(std::move(draft), open_checkpoint(invocation.adapter, invocation.read), invocation.merge,
               job_progress());
}

Rewrite open_draft(const Invocation& invocation) {
  const Checkpoint input = open_checkpoint(invocation.inputs.front(), invocation.read);
  if (!invocation.output.empty()) check_destination(input.source, invocation.output, invocation.save);
  return with_adapter(take_over(input), invocation);
}

}  // namespace ckpt::cli
