#include "analysis/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/disagreements.h"
#include "analysis/secret_text.h"
#include "analysis/secrets.h"
#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt {
namespace {

void find_secrets(const Survey& survey, Findings& findings) {
  RewriteOptions blanking = shrink_options();
  blanking.drop_optimizer = blanking.drop_ema = blanking.tie = false;
  blanking.dtype.reset();
  if (auto places = find_in_text(survey.checkpoint, credentials_in).places; !places.empty()) {
    findings.push_back(
        {"credentials", 0, places,
         fmt::format("It holds what looks like a token, a key or a password, in {}. If the file "
                     "has been shared, revoke them.",
                     list_some(places)),
         blanking});
  }
  const auto homes = [](std::string_view text, std::string_view) { return home_paths_in(text); };
  if (auto places = find_in_text(survey.checkpoint, homes).places; !places.empty()) {
    blanking.scrub = true;
    findings.push_back({"home_paths", 0, places,
                        fmt::format("It holds paths in someone's home folder, in {}.", list_some(places)),
                        blanking});
  }
}

void find_rank_file(const Survey& survey, Findings& findings) {
  const auto& tensors = survey.inventory.tensors;
  const auto shard = std::ranges::find(tensors, Form::shard, &NamedTensor::form);
  if (shard != tensors.end()) {
    findings.push_back(
        {"rank_file",
         0,
         {shard->path},
         fmt::format("This is one rank's file of a sharded model. {} is a {} of {}, of which it holds {}.",
                     shard->name, shard->logical->scheme, format_shape(shard->shape()),
                     format_shape(shard->tensor().shape))});
  } else if (const Framework& framework = *survey.inventory.layout.framework;
             framework.is_rank_file && framework.is_rank_file(survey.checkpoint)) {
    findings.push_back({"rank_file",
                        0,
                        {},
                        "This is one rank's file of a sharded model, and lacks the other ranks' values."});
  }
}

/// False where no command would write the model whole, so that none is suggested.
bool can_be_rewritten(const Survey& survey) {
  const Source& source = survey.checkpoint.source;
  if (source.format == "onnx") return false;  // any output would lack the graph
  const bool has_own_writer = !is_one_of(source.format, {"gguf", "torchscript"});
  const auto has_no_place = [](const NamedTensor& named) {
    return !named.record().encoding.empty() || is_quantized(named.tensor().dtype);
  };
  const auto is_obstacle = [](const FolderFile& file) {
    return file.is_outside || (file.failure && file.role == FileRole::weights);
  };
  return (has_own_writer || std::ranges::none_of(survey.inventory.tensors, has_no_place)) &&
         std::ranges::none_of(source.folder, is_obstacle);
}

}  // namespace

Findings find_findings(const Survey& survey) {
  Findings findings;
  for (const auto find : {find_waste, find_training_state, find_extras, find_rank_file, find_secrets})
    find(survey, findings);
  for (Disagreement& disagreement : find_disagreements(survey)) {
    findings.push_back(
        {"settings_mismatch", 0, std::move(disagreement.paths), std::move(disagreement.message)});
  }
  const Source& source = survey.checkpoint.source;
  const bool has_commands = can_be_rewritten(survey);
  for (Finding& finding : findings) {
    if (!has_commands) {
      finding.fix.reset();
      finding.command.clear();
    }
    if (finding.fix) finding.command = command_for(*finding.fix, source.path, small_name_for(source));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::bytes);
  return findings;
}

std::vector<std::string> open_questions(const Survey& survey) {
  std::vector<std::string> questions = {
      "whether any weights are copies of others, so the parameter count may be too high"};
  const auto is_wide = [](const NamedTensor& named) {
    return named.is_weight() && named.tensor().dtype == DType::float32;
  };
  if (std::ranges::any_of(survey.inventory.tensors, is_wide))
    questions.emplace_back("whether the float32 weights fit 16 bits exactly");
  return questions;
}

}  // namespace ckpt
