#include "analysis/disagreements.h"

#include <fmt/format.h>

#include <algorithm>

#include "settings/config_check.h"
#include "settings/dimensions.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Disagreements = std::vector<Disagreement>;

void check_precision(const Survey& survey, const NamedSettings& settings, Disagreements& found) {
  const std::optional<DType> actual = main_dtype(survey.inventory);
  if (!actual) return;
  const bool bfloat = settings.is_on("bf16") || settings.is_on("memory_efficient_bf16");
  // In a folder they are the Trainer's, whose mixed precision keeps the weights in float32.
  if (survey.checkpoint.source.folder.empty() &&
      (bfloat || settings.is_on("fp16") || settings.is_on("memory_efficient_fp16")) && size_of(*actual) > 2) {
    const Layout& layout = survey.inventory.layout;
    found.push_back({fmt::format(
        "The settings say {}, but the weights are stored as {}{}.", bfloat ? "bf16" : "fp16",
        name_of(*actual),
        layout.framework->widens_on_saving ? ": " + layout.name + " widens them when it saves" : "")});
  }
  const Setting declared = settings.find({"torch_dtype", "dtype"});
  const std::optional<DType> named = dtype_named(declared.value.text().value_or(""));
  // A loader widens narrower weights to the dtype that is named, with no loss.
  if (named && named != actual && size_of(*named) <= size_of(*actual)) {
    found.push_back({fmt::format("The setting {} says {}, but the weights are stored as {}.", declared.key,
                                 name_of(*named), name_of(*actual))});
  }
}

void check_sizes(const Survey& survey, const NamedSettings& settings, Disagreements& found) {
  std::vector<std::string> against_settings;
  std::vector<std::string> against_preset;
  for (const auto& [name, actual, stored, preset] : measure_dimensions(survey.inventory, settings)) {
    if (stored && stored != actual)
      against_settings.push_back(fmt::format("{} is {}, not {}", name, actual, *stored));
    if (preset && preset != actual)
      against_preset.push_back(fmt::format("{} is {}, not {}", name, actual, *preset));
  }
  const std::vector<ConfigMismatch> fields = check_config(survey.checkpoint, survey.inventory);
  for (const ConfigMismatch& field : fields)
    found.push_back({"The setting " + field.message + '.', field.paths});
  if (fields.empty() && !against_settings.empty()) {
    found.push_back({fmt::format("The tensors do not have the sizes in the settings: {}.",
                                 join(against_settings, "; "))});
  }
  if (!against_preset.empty()) {
    found.push_back(
        {fmt::format("arch names the preset {}, but the tensors do not match it: {}. A preset only supplies "
                     "defaults, so pass these sizes along with it.",
                     *settings["arch"].text(), join(against_preset, "; "))});
  }
}

void check_shared_embeddings(const Survey& survey, const NamedSettings& settings, Disagreements& found) {
  const bool all = settings.is_on("share_all_embeddings");
  if (survey.quick || !survey.inventory.layout.framework->flags ||
      (!all && !settings.is_on("share_decoder_input_output_embed")))
    return;
  Disagreement disagreement;
  std::optional<std::size_t> original;
  bool differ = false;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    const NamedTensor& named = survey[name];
    const bool is_shared =
        is_one_of(named.name, {"decoder.embed_tokens.weight", "decoder.output_projection.weight"}) ||
        (all && named.name == "encoder.embed_tokens.weight");
    if (!named.is_weight() || !is_shared) continue;
    disagreement.paths.push_back(named.path);
    differ = differ || original.value_or(survey.original(name)) != survey.original(name);
    original = survey.original(name);
  }
  if (!differ) return;
  disagreement.message = fmt::format(
      "The settings share one embedding, but its names ({}) hold different tensors. "
      "fairseq would load the last over the others without a word.",
      join(disagreement.paths, ", "));
  found.push_back(std::move(disagreement));
}

}  // namespace

std::vector<Disagreement> find_disagreements(const Survey& survey) {
  const NamedSettings settings(survey.checkpoint, survey.inventory.layout);
  Disagreements found;
  for (const auto check : {check_precision, check_sizes, check_shared_embeddings})
    check(survey, settings, found);
  return found;
}

}  // namespace ckpt
