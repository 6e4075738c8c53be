#include <fmt/format.h>

#include <algorithm>

#include "analysis/copies.h"
#include "analysis/findings.h"
#include "analysis/optimizers.h"
#include "ckpt/text.h"
#include "layout/ema_twins.h"
#include "layout/recognise.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::uint64_t distinct_weight_bytes(const Survey& survey) {
  std::uint64_t total = 0;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey[name].is_weight() && !survey.facts[name].copy_of) total += survey.ledger.names[name].bytes;
  }
  return total;
}

void find_optimizer(const Survey& survey, Findings& findings) {
  Finding finding{"optimizer", survey.bytes_of(Role::optimizer)};
  if (finding.bytes == 0) return;
  for (const Section& section : survey.inventory.layout.sections) {
    if (section.role == Role::optimizer) finding.paths.push_back(section.name);
  }
  std::uint64_t master_bytes = 0;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    if (survey[name].role == Role::optimizer && is_master_copy(survey[name].path))
      master_bytes += survey.ledger.names[name].bytes;
  }
  const std::string kind = optimizer_name(survey.checkpoint, survey.inventory);
  finding.message = kind.empty() ? "Optimizer state" : fmt::format("Optimizer state ({})", kind);
  const std::uint64_t weight_bytes = distinct_weight_bytes(survey);
  if (weight_bytes > 0) {
    finding.message += fmt::format(", {:.1f} times the size of the distinct weights",
                                   static_cast<double>(finding.bytes) / static_cast<double>(weight_bytes));
  }
  if (master_bytes > 0)
    finding.message += fmt::format(", with {} of master weights", format_bytes(master_bytes));
  if (optimizer_holds_the_model(survey.checkpoint, survey.inventory)) {
    finding.message +=
        ". It was saved in train mode, so the weights to evaluate can be had only with this state.";
  } else {
    finding.message += ". Only resuming the run needs it.";
    if (weight_bytes > 0) finding.fix = strip_options();
  }
  findings.push_back(std::move(finding));
}

std::uint64_t bytes_in_section(const Survey& survey, std::size_t section) {
  std::uint64_t total = 0;
  for (std::size_t name = 0; name < survey.size(); ++name)
    total += survey[name].section == section ? survey.ledger.names[name].bytes : 0;
  return total;
}

/// Keeps one copy under both keys, where the format can, so that every loader finds the average.
void suggest_average_alone(const Survey& survey, const Ema& ema, Finding& finding) {
  finding.fix = strip_options();
  finding.fix->use_ema = true;
  const std::vector<std::size_t> pair = {ema.twins.front().live, ema.twins.front().average};
  finding.fix->drop_any_ema = tieable(survey.checkpoint, survey.inventory, pair).size() < pair.size();
  const std::uint64_t average_bytes = std::exchange(finding.bytes, 0);
  for (const Ema::Twins& twins : ema.twins) finding.bytes += survey.ledger.names[twins.live].bytes;
  finding.message += fmt::format(
      " Keep the average alone with --use-ema, or the live weights with --drop-ema, which saves {}.",
      format_bytes(average_bytes));
}

void find_ema(const Survey& survey, const Ema& ema, Findings& findings) {
  const Section& section = survey.inventory.layout.sections[ema.section];
  Finding finding{"ema", bytes_in_section(survey, ema.section), {section.name}};
  const auto is_apart = [&](const Ema::Twins& twins) {
    return survey.ledger.names[twins.average].first != survey.ledger.names[twins.live].first;
  };
  if (finding.bytes == 0 || std::ranges::none_of(ema.twins, is_apart)) return;
  const std::string networks = join(ema.networks, " and ");
  if (ema.networks.size() > 1) {
    finding.message = fmt::format("{} is a moving average (EMA) that fits {} alike, so ckpt leaves it alone.",
                                  section.name, networks);
  } else if (section.ema_use == EmaUse::swapped) {
    finding.message = fmt::format(
        "{} is a moving average (EMA) already. The live weights are kept beside it, in {}, and only resuming "
        "the run needs them.",
        networks, section.name);
    finding.fix = strip_options();
  } else {
    finding.message = fmt::format("A moving average (EMA) of {} is kept in {}.", networks, section.name);
    if (section.ema_use == EmaUse::ignored) {
      finding.message +=
          " Its loader reads the live weights. To release the average in their place, add --use-ema.";
      finding.fix = strip_options();
    } else {
      finding.message += section.ema_use == EmaUse::preferred
                             ? " Its loader reads the average."
                             : " Nothing says which of the two its loader reads.";
      suggest_average_alone(survey, ema, finding);
    }
  }
  findings.push_back(std::move(finding));
}

}  // namespace

void find_training_state(const Survey& survey, Findings& findings) {
  find_optimizer(survey, findings);
  const std::size_t first = findings.size();
  for (const Ema& ema : survey.inventory.emas) find_ema(survey, ema, findings);
  const bool is_refused = optimizer_holds_the_model(survey.checkpoint, survey.inventory);
  for (Finding& finding : std::span(findings).subspan(first)) {
    if (is_refused || (finding.fix && finding.fix->use_ema && ema_ambiguity(survey.inventory, true)))
      finding.fix.reset();
  }
}

}  // namespace ckpt
