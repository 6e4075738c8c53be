#include "models/fconv/pretrained.h"

#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "models/fconv/fconv.h"

namespace ckpt::train::fconv {
namespace {

/// Comes before the pretrained network's settings among those of a fused model. fairseq ignores them.
constexpr std::string_view recorded_prefix = "fused_with_";

Dict recorded_settings(const StoredSettings& stored) {
  Dict settings;
  for (const auto& [key, value] : stored.values.entries)
    if (key.text() && key.text()->starts_with(recorded_prefix))
      settings.set(key.text()->substr(recorded_prefix.size()), value);
  return settings;
}

/// As fairseq does, this also looks in the data folder. Released models lie beside the fused one.
std::filesystem::path locate(const std::string& name, const Options& options, const ModelContext& context) {
  const std::filesystem::path& fused = options.stored().file;
  const Value data = Value(context.will_train ? options.settings() : options.stored().values)["data"];
  const std::filesystem::path path = name;
  for (const std::filesystem::path& folder :
       {std::filesystem::path(), std::filesystem::path(data.text().value_or("")), fused.parent_path()})
    if (std::error_code error; is_regular_file(folder / path, error)) return folder / path;

  if (context.will_train && name.empty()) throw Error("--pretrained True needs --pretrained-checkpoint");
  if (context.will_train)
    throw Error(path, "there is no such file; name the trained model with --pretrained-checkpoint");
  throw Error(fused, fmt::format("it was fused with '{}', which alone has that model's settings, and is not "
                                 "there; give --model-overrides \"{{'pretrained_checkpoint': 'PATH'}}\"",
                                 printable(name)));
}

/// Reads the network that `stored` describes, and records its settings in `fused`.
Blueprint read_blueprint(StoredSettings stored, const OptionGroup& fused, const Task& task) {
  const Value settings = stored.values;
  const std::vector<Architecture> architectures = fconv_architectures();
  const std::string name(settings["arch"].text().value_or(""));
  const auto architecture = std::ranges::find(architectures, name, &Architecture::name);
  if (architecture == architectures.end())
    throw Error(fmt::format("only an fconv_self_att model can be fused with, and {}",
                            name.empty() ? "this does not say what it is" : "this is " + printable(name)));

  Options options;
  options.inherit(std::move(stored));
  options.preset(architecture->preset);
  const OptionGroup in(options, "model", "");
  in.record("arch", name);
  const auto rows = [&](std::string_view option) {
    return static_cast<std::int32_t>(in.integer(option, 1024, "", dimension));
  };
  Blueprint blueprint{read_network_options(in),
                      task.source_dictionary().size(),
                      task.target_dictionary().size(),
                      {rows("max-source-positions"), rows("max-target-positions")}};
  if (blueprint.options.is_fused) throw Error("it is a fused model itself; fuse with a plain one");

  for (const auto& [key, value] : options.settings().entries)
    fused.record(fmt::format("{}{}", recorded_prefix, *key.text()), value);
  return blueprint;
}

}  // namespace

Pretrained find_pretrained(const NetworkOptions& fused, const OptionGroup& in, const ModelContext& context) {
  const StoredSettings& stored = in.options().stored();
  StoredSettings source{stored.file, recorded_settings(stored), {"model"}};
  Pretrained result;
  if (source.values.entries.empty()) {
    Options defaults;
    SavedRun run = open_saved_run(locate(fused.pretrained_path, in.options(), context), {{defaults, "", ""}});
    source.file = run.path();
    source.values = std::move(run.settings);
    if (!context.stored) result.weights = std::move(run.weights);
  }

  const Value stored_path = Value(stored.values)["pretrained_checkpoint"];
  if (context.stored && !stored_path.text().value_or("").empty() &&
      stored_path.text() != fused.pretrained_path)
    note("the pretrained weights are those in {}, not those of --pretrained-checkpoint",
         stored.file.string());

  blaming(source.file, [&] {
    result.blueprint = read_blueprint(source, in, context.task);
    const std::int64_t width = result.blueprint.options.decoder.output_width;
    if (width != fused.decoder.output_width)
      throw Error(
          fmt::format("the pretrained model has --decoder-out-embed-dim {}, so the fused one cannot "
                      "have {}",
                      width, fused.decoder.output_width));
  });
  return result;
}

}  // namespace ckpt::train::fconv
