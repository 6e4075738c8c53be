#include "ckpt/inspect.h"

#include <algorithm>
#include <map>

#include "analysis/digests.h"
#include "analysis/findings.h"
#include "analysis/statistics.h"
#include "ckpt/streaming.h"
#include "layout/numeric_order.h"
#include "model/meta.h"
#include "model/views.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string module_name(const NamedTensor& named) {
  if (named.is_weight()) return module_of(named.name);
  // Optimizer state is keyed by parameter number, so its kind says more than its place.
  const std::string_view kind = last_part(named.name, ".");
  return named.role == Role::optimizer && !parse_integer(kind) ? std::string(kind) : "";
}

/// Packed codes would only mislead a histogram.
bool holds_its_values(const NamedTensor& named) {
  return named.record().encoding.empty() &&
         (named.form != Form::codes || named.shape() == named.tensor().shape);
}

/// Returns where each section of the layout went. Those without tensors are left out.
std::vector<std::size_t> add_sections(const Survey& survey, Inspection& result) {
  const std::vector<Section>& sections = survey.inventory.layout.sections;
  std::vector<bool> used(sections.size());
  for (const NamedTensor& named : survey.inventory.tensors) used[named.section] = true;
  std::vector<std::size_t> positions(sections.size());
  for (const Role role : {Role::weights, Role::optimizer, Role::ema, Role::other}) {
    for (std::size_t index = 0; index < sections.size(); ++index) {
      if (!used[index] || sections[index].role != role) continue;
      positions[index] = result.sections.size();
      result.sections.push_back(
          {.name = sections[index].name, .role = role, .is_model = sections[index].is_model()});
    }
  }
  return positions;
}

void add_sizes(const Survey& survey, const TensorVisitor& visit, Inspection& result) {
  const std::vector<std::size_t> section_positions = add_sections(survey, result);
  const std::vector<std::uint64_t> shares = file_shares(survey.inventory, survey.ledger);
  std::map<std::pair<std::size_t, std::string>, std::size_t> module_positions;
  for (std::size_t index = 0; index < survey.size(); ++index) {
    const NamedTensor& named = survey[index];
    const std::size_t section_position = section_positions[named.section];
    SectionSize& section = result.sections[section_position];
    const std::string dtype = named.dtype_name();
    section.bytes += shares[index];
    section.by_dtype[dtype] += shares[index];
    result.by_dtype[dtype] += shares[index];

    const auto [module, is_new] =
        module_positions.try_emplace({section_position, module_name(named)}, result.modules.size());
    if (is_new) result.modules.push_back({section.name, module->first.second});
    result.modules[module->second].bytes += shares[index];

    const std::optional<std::size_t> copy_of = survey.quick ? std::nullopt : survey.facts[index].copy_of;
    if (named.is_weight() && survey.ledger.names[index].first == index && !copy_of)
      result.parameters += named.parameters();
    if (!visit) continue;
    visit({.path = named.path,
           .name = named.name,
           .section = section_position,
           .dtype = dtype,
           .shape = named.shape(),
           .device = named.record().device,
           .bytes = shares[index],
           .tied_to = survey.tied_to(index),
           .copy_of = copy_of ? survey[*copy_of].path : "",
           .values = holds_its_values(named) ? named.tensor() : Tensor()},
          named.value);
  }
  sort_numerically(result.modules,
                   [](const ModuleSize& module) { return module.section + '.' + module.name; });
}

/// Reads each distinct tensor once for its hash, and once for its statistics.
void add_contents(const Survey& survey, const InspectOptions& options, Inspection& result,
                  Progress& progress) {
  const auto source_of = [&](std::size_t name) {
    return survey.quick ? survey.ledger.names[name].first : survey.original(name);
  };
  std::vector<std::size_t> distinct;
  std::vector<const Tensor*> values;
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < survey.size(); ++index) {
    if (source_of(index) != index) continue;
    distinct.push_back(index);
    values.push_back(&result.tensors[index].values);
    total += is_vastly_expanded(survey[index].tensor()) ? 0 : survey[index].tensor().byte_count();
  }
  if (options.hashes) {
    progress.begin("hashing", total);
    parallel_for(distinct.size(), [&](std::size_t position) {
      const Tensor& tensor = survey[distinct[position]].tensor();
      if (!is_vastly_expanded(tensor) && !is_meta(tensor))
        result.tensors[distinct[position]].sha256 = sha256(tensor, progress);
    });
  }
  if (options.statistics) {
    const auto all = statistics_of(values, progress);
    for (std::size_t position = 0; position < all.size(); ++position)
      result.tensors[distinct[position]].statistics = all[position];
  }
  for (std::size_t index = 0; index < survey.size(); ++index) {
    result.tensors[index].sha256 = result.tensors[source_of(index)].sha256;
    result.tensors[index].statistics = result.tensors[source_of(index)].statistics;
  }
}

Inspection summarize(const Survey& survey, const TensorVisitor& visit) {
  const Source& source = survey.checkpoint.source;
  Inspection result{.format = source.format,
                    .layout = survey.inventory.layout.name,
                    .file_bytes = survey.ledger.file_bytes,
                    .overhead_bytes = survey.ledger.overhead};
  parallel_for(2, [&](std::size_t job) {
    if (job == 0) result.findings = find_findings(survey);
    if (job == 1) add_sizes(survey, visit, result);
  });
  if (survey.quick) result.unconfirmed = open_questions(survey);
  for (const FolderFile& file : source.folder) result.files.push_back({file.name, file.role, file.size()});
  result.other_file_bytes = std::min(other_file_bytes(source), result.overhead_bytes);
  result.warnings = source.warnings;
  return result;
}

}  // namespace

Inspection inspect(const Checkpoint& checkpoint, const InspectOptions& options, Progress& progress) {
  return blaming(checkpoint.source.path, [&] {
    const Survey survey(checkpoint, options.quick, true, progress);
    const bool reads_contents = options.hashes || options.statistics;
    if (!options.tensors && !reads_contents) return summarize(survey, nullptr);
    std::vector<TensorInfo> tensors;
    tensors.reserve(survey.size());
    Inspection result =
        summarize(survey, [&](TensorInfo info, const Value&) { tensors.push_back(std::move(info)); });
    result.tensors = std::move(tensors);
    if (reads_contents) add_contents(survey, options, result, progress);
    return result;
  });
}

Inspection inspect_streaming(const Checkpoint& checkpoint, bool quick, const TensorVisitor& visit,
                             Progress& progress) {
  return blaming(checkpoint.source.path,
                 [&] { return summarize(Survey(checkpoint, quick, true, progress), visit); });
}

}  // namespace ckpt
