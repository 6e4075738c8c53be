#include "analysis/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/text.h"
#include "layout/recognise.h"
#include "settings/disagreements.h"
#include "support/strings.h"

namespace ckpt {
namespace {

using Findings = std::vector<Finding>;

/// Changes no value and drops nothing that a loader could miss.
RewriteOptions tidy_options() {
  RewriteOptions options = shrink_options();
  options.drop_optimizer = options.drop_ema = false;
  options.dtype.reset();
  return options;
}

bool is_first_name(const Survey& survey, std::size_t name) { return survey.ledger.names[name].first == name; }

std::uint64_t distinct_weight_bytes(const Survey& survey) {
  std::uint64_t total = 0;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey[name].is_weight() && !survey.facts[name].copy_of) total += survey.ledger.names[name].bytes;
  }
  return total;
}

std::vector<std::string> section_names(const Survey& survey, Role role) {
  std::vector<std::string> names;
  for (const Section& section : survey.inventory.layout.sections) {
    if (section.role == role) names.push_back(section.name);
  }
  return names;
}

void find_duplicates(const Survey& survey, Findings& findings) {
  std::map<std::size_t, std::vector<std::size_t>> copies;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey.facts[name].copy_of && is_first_name(survey, name))
      copies[*survey.facts[name].copy_of].push_back(name);
  }
  if (copies.empty()) return;
  Finding finding{.code = survey.quick ? "possible_duplicates" : "duplicates", .fix = tidy_options()};
  std::vector<std::string> sentences;
  for (const auto& [original, others] : copies) {
    finding.paths.push_back(survey[original].path);
    std::vector<std::string> names;
    for (const std::size_t name : others) {
      finding.bytes += survey.ledger.names[name].bytes;
      finding.paths.push_back(survey[name].path);
      names.push_back(survey[name].name);
    }
    if (sentences.size() == 2) continue;
    sentences.push_back(fmt::format("{} {} stored {} times: again as {}.", survey[original].name,
                                    survey.quick ? "has the checksum of a tensor" : "is", others.size() + 1,
                                    list_some(names)));
  }
  if (copies.size() > 2) sentences.push_back(fmt::format("The same goes for {} more.", copies.size() - 2));
  finding.message = join(sentences, " ");
  findings.push_back(std::move(finding));
}

void find_needless_width(const Survey& survey, Findings& findings) {
  std::uint64_t wide_bytes = 0;
  Finding half{.code = "dtype"};
  Finding bfloat = half;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    const NamedTensor& named = survey[name];
    const WeightFacts& facts = survey.facts[name];
    if (!named.is_weight() || named.tensor().dtype != DType::float32 || is_placeholder(named.name)) continue;
    const std::uint64_t bytes = facts.copy_of ? 0 : survey.ledger.names[name].bytes;
    wide_bytes += bytes;
    for (auto [fits, finding] : {std::pair(facts.fits_half, &half), std::pair(facts.fits_bfloat, &bfloat)}) {
      if (!fits) continue;
      finding->bytes += bytes / 2;
      finding->paths.push_back(named.path);
    }
  }
  const DType dtype = bfloat.bytes > half.bytes ? DType::bfloat16 : DType::float16;
  Finding& finding = dtype == DType::float16 ? half : bfloat;
  // Norms of ones and biases of zeros fit in any model, and say nothing.
  if (finding.bytes == 0 || 2 * finding.bytes < wide_bytes / 10) return;
  finding.message =
      2 * finding.bytes == wide_bytes
          ? fmt::format("Every float32 weight fits {} exactly, so casting them loses nothing.",
                        name_of(dtype))
          : fmt::format("{} of the {} of float32 weights fit {} exactly. Casting would round the rest.",
                        format_bytes(2 * finding.bytes), format_bytes(wide_bytes), name_of(dtype));
  finding.fix = tidy_options();
  finding.fix->dtype = dtype;
  finding.fix->only_if_smaller = dtype == DType::float16;
  findings.push_back(std::move(finding));
}

std::string optimizer_kind(const std::set<std::string>& keys) {
  constexpr auto telling_keys = std::to_array<std::pair<const char*, const char*>>({
      {"max_exp_avg_sq", "AMSGrad"},
      {"exp_avg_sq_row", "Adafactor"},
      {"row_var", "Adafactor"},
      {"exp_inf", "Adamax"},
      {"exp_avg_sq", "Adam"},
      {"acc_delta", "Adadelta"},
      {"square_avg", "RMSprop"},
      {"sum", "Adagrad"},
      {"state2", "8-bit Adam"},
      {"momentum_buffer", "SGD with momentum"},
      {"exp_avg", "Lion"},
  });
  for (const auto& [key, kind] : telling_keys) {
    if (keys.contains(key)) return kind;
  }
  return "";
}

void find_optimizer(const Survey& survey, Findings& findings) {
  const std::uint64_t bytes = survey.bytes_of(Role::optimizer);
  if (bytes == 0) return;
  std::set<std::string> keys;
  std::uint64_t master_bytes = 0;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey[name].role != Role::optimizer) continue;
    keys.emplace(last_part(survey[name].name, "."));
    if (is_master_copy(survey[name].path)) master_bytes += survey.ledger.names[name].bytes;
  }
  std::string kind = optimizer_kind(keys);
  if (kind.starts_with("SGD") &&
      !survey.checkpoint.root.at("last_optimizer_state/param_groups/0/lr_old").is_none())
    kind = "NAG";

  std::string message = kind.empty() ? "Optimizer state" : fmt::format("Optimizer state ({})", kind);
  const std::uint64_t weight_bytes = distinct_weight_bytes(survey);
  if (weight_bytes > 0) {
    message += fmt::format(", {:.1f} times the size of the distinct weights,",
                           static_cast<double>(bytes) / static_cast<double>(weight_bytes));
  }
  message += master_bytes > 0 ? fmt::format(" with {} of master weights.", format_bytes(master_bytes))
                              : " with no master weights.";
  findings.push_back({"optimizer", bytes, section_names(survey, Role::optimizer),
                      message + " Only resuming the run needs it.",
                      weight_bytes > 0 ? std::optional(strip_options()) : std::nullopt});
}

void find_ema(const Survey& survey, Findings& findings) {
  const std::uint64_t bytes = survey.bytes_of(Role::ema);
  if (bytes == 0) return;
  const std::vector<std::string> names = section_names(survey, Role::ema);
  findings.push_back(
      {"ema", bytes, names,
       fmt::format("A moving average (EMA) of the weights is kept beside them, in {}. To release it in "
                   "their place, use `ckpt shrink --use-ema`.",
                   list_some(names)),
       strip_options()});
}

void find_unreachable(const Survey& survey, Findings& findings) {
  Finding finding{.code = "unreachable", .bytes = survey.ledger.unreachable(), .fix = tidy_options()};
  if (finding.bytes == 0) return;
  for (const Ledger::Stored& stored : survey.ledger.storages) {
    if (stored.unreachable > 0) finding.paths.push_back(survey[stored.owner].path);
  }
  finding.message =
      fmt::format("No tensor reaches these bytes: saving a slice stores the whole buffer behind it. See {}.",
                  list_some(finding.paths));
  findings.push_back(std::move(finding));
}

}  // namespace

std::vector<Finding> find_findings(const Survey& survey) {
  Findings findings;
  for (const auto find : {find_duplicates, find_needless_width, find_optimizer, find_ema, find_unreachable}) {
    find(survey, findings);
  }
  for (Disagreement& disagreement : find_disagreements(survey)) {
    findings.push_back(
        {"settings_mismatch", 0, std::move(disagreement.paths), std::move(disagreement.message)});
  }
  const Source& source = survey.checkpoint.source;
  for (Finding& finding : findings) {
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
