#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/copies.h"
#include "analysis/findings.h"
#include "ckpt/text.h"
#include "layout/folder_inventory.h"
#include "layout/parameters.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Changes no value and drops nothing that a loader could miss.
RewriteOptions tidy_options() {
  RewriteOptions options = shrink_options();
  options.drop_optimizer = options.drop_ema = false;
  options.dtype.reset();
  return options;
}

void add_copies(const Survey& survey, std::span<const std::size_t> names, Finding& finding,
                std::size_t& groups) {
  std::vector<std::string> others;
  finding.paths.push_back(survey[names.front()].path);
  for (const std::size_t name : names.subspan(1)) {
    finding.bytes += survey.ledger.names[name].bytes;
    finding.paths.push_back(survey[name].path);
    others.push_back(survey[name].name);
  }
  if (++groups > 2) return;
  finding.message +=
      fmt::format("{}{} {} stored {} times: again as {}.", groups > 1 ? " " : "", survey[names.front()].name,
                  survey.quick ? "has the checksum of a tensor" : "is", names.size(), list_some(others));
}

void find_duplicates(const Survey& survey, Findings& findings) {
  Finding tied{.code = survey.quick ? "possible_duplicates" : "duplicates", .fix = tidy_options()};
  Finding kept{.code = tied.code};
  std::size_t tied_groups = 0;
  std::size_t kept_groups = 0;
  for (const std::vector<std::size_t>& group : equal_weights(survey.inventory, survey.ledger, survey.facts)) {
    const std::vector<std::size_t> sharing = tieable(survey.checkpoint, survey.inventory, group);
    std::vector<std::size_t> rest = {sharing.empty() ? group.front() : sharing.front()};
    std::ranges::copy_if(group, std::back_inserter(rest), [&](std::size_t name) {
      return name != rest.front() && !std::ranges::binary_search(sharing, name);
    });
    if (sharing.size() > 1) add_copies(survey, sharing, tied, tied_groups);
    if (rest.size() > 1) add_copies(survey, rest, kept, kept_groups);
  }
  for (const auto& [finding, groups] : {std::pair(&tied, tied_groups), std::pair(&kept, kept_groups)}) {
    if (groups > 2) finding->message += fmt::format(" The same goes for {} more.", groups - 2);
  }
  kept.message += " Its loader is not known to restore those names, so shrink ties them only with --tie.";
  if (tied_groups > 0) findings.push_back(std::move(tied));
  if (kept_groups > 0) findings.push_back(std::move(kept));
}

void find_needless_width(const Survey& survey, Findings& findings) {
  std::uint64_t wide_bytes = 0;
  std::uint64_t half_bytes = 0;
  std::uint64_t bfloat_bytes = 0;
  Finding finding{.code = "dtype"};
  for (std::size_t name = 0; name < survey.size(); ++name) {
    const NamedTensor& named = survey[name];
    const WeightFacts& facts = survey.facts[name];
    if (!named.is_model || named.tensor().dtype != DType::float32 || named.form == Form::placeholder)
      continue;
    const std::uint64_t bytes = facts.copy_of ? 0 : survey.ledger.names[name].bytes;
    wide_bytes += bytes;
    const bool fits_bfloat = facts.fits_bfloat && named.record().kind != TensorRecord::Kind::numpy &&
                             holds_bfloat(survey.checkpoint.source);
    if (!may_be_narrowed(named, *survey.inventory.layout.framework) || (!facts.fits_half && !fits_bfloat))
      continue;
    half_bytes += facts.fits_half ? bytes : 0;
    bfloat_bytes += fits_bfloat ? bytes : 0;
    finding.bytes += bytes / 2;
    finding.paths.push_back(named.path);
  }
  // Norms of ones and biases of zeros fit in any model, and say nothing.
  const std::uint64_t fitting = 2 * finding.bytes;
  if (fitting == 0 || fitting < wide_bytes / 10) return;
  const char* dtype = half_bytes == fitting     ? "float16"
                      : bfloat_bytes == fitting ? "bfloat16"
                                                : "float16 or bfloat16";
  finding.message =
      fitting == wide_bytes
          ? fmt::format("Every float32 weight fits {} exactly, so casting them loses nothing.", dtype)
          : fmt::format("{} of the {} of float32 weights fit {} exactly. Casting would round the rest.",
                        format_bytes(fitting), format_bytes(wide_bytes), dtype);
  finding.fix = tidy_options();
  finding.fix->dtype = DType::float16;
  findings.push_back(std::move(finding));
}

void find_unreachable(const Survey& survey, Findings& findings) {
  Finding finding{.code = "unreachable", .fix = tidy_options()};
  for (const Ledger::Stored& stored : survey.ledger.storages) {
    // A folder's other files are copied as they are.
    const FolderFile* file = file_at(survey.checkpoint.source, survey[stored.owner].path);
    if (stored.unreachable == 0 || (file && file->role != FileRole::weights)) continue;
    finding.bytes += stored.unreachable;
    finding.paths.push_back(survey[stored.owner].path);
  }
  if (finding.bytes == 0) return;
  finding.message =
      fmt::format("No tensor reaches these bytes: saving a slice stores the whole buffer behind it. See {}.",
                  list_some(finding.paths));
  findings.push_back(std::move(finding));
}

}  // namespace

void find_waste(const Survey& survey, Findings& findings) {
  for (const auto find : {find_duplicates, find_needless_width, find_unreachable}) find(survey, findings);
}

}  // namespace ckpt
