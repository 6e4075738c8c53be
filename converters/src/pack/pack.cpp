#include "converters/pack.h"

#include <numeric>

#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "pack/base_search.h"
#include "pack/opening.h"
#include "pack/writer.h"
#include "support/parallel.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

void refuse_as_output(const fs::path& output, const packs::Files& files, const char* what) {
  for (const auto& [name, bytes] : files.bytes) {
    if (std::error_code ignored; fs::equivalent(files.path / name, output, ignored))
      throw Error(output, std::string("it is ") + what, Hint{"give another path"});
  }
}

void record_base(packs::Plan& plan, const PackOptions& options, const fs::path& output, Progress& progress) {
  if (plan.bases.empty()) {
    plan.warnings.push_back(coded("no_effect",
                                  "--base has no effect: none of its tensors is like one of the input's, so "
                                  "the pack does not need it"));
    return;
  }
  std::vector<packs::BaseFile> files = std::move(plan.contents.base.files);
  std::uint64_t total = 0;
  for (const packs::BaseFile& file : files) total += file.size;
  progress.begin("hashing the base", total);
  parallel_for(files.size(),
               [&](std::size_t index) { files[index].hash = packs::hash_of(*plan.bases[index], progress); });
  plan.contents.base = packs::locate_base(options.base, output.empty() ? "out" : output);
  plan.contents.base.files = std::move(files);
}

std::vector<PackPart> parts_of(const packs::Contents& contents, const packs::Sizes& sizes) {
  std::vector<PackPart> parts;
  for (const char* code : packs::part_codes) parts.push_back({code, 0, 0, sizes.parts.at(parts.size())});
  PackPart repeated{"repeated"};
  std::vector<bool> is_counted(contents.streams.size());
  const auto count = [&](std::size_t index, std::uint64_t tensors) {
    PackPart& part = is_counted[index] ? repeated : parts[packs::part_of(contents.streams[index])];
    part.tensors += tensors;
    part.input_bytes += contents.streams[index].size();
    is_counted[index] = true;
  };
  for (const packs::Entry& entry : contents.entries) {
    if (entry.rest) count(*entry.rest, 0);
    for (const packs::Placement& placement : entry.placements) count(placement.stream, 1);
  }
  parts.insert(parts.end() - 1, repeated);
  std::erase_if(parts, [](const PackPart& part) { return part.input_bytes == 0; });
  parts.push_back({"index", 0, 0, sizes.index});
  return parts;
}

}  // namespace

std::uint64_t estimate_packed_bytes(const fs::path& folder, std::span<const fs::path> paths,
                                    Progress& progress) {
  packs::InputTree all{{folder}};
  for (const fs::path& path : paths) {
    const packs::Files files = packs::gather_input(path, {}).files;
    for (const auto& [name, bytes] : files.bytes)
      all.files.bytes.emplace((files.path / name).lexically_proximate(folder).string(), bytes);
  }
  const packs::Sizes sizes = packs::estimate_sizes(packs::plan_pack(all, nullptr, progress), progress);
  return std::reduce(sizes.parts.begin(), sizes.parts.end(), sizes.index);
}

PackReport pack(const fs::path& input, const fs::path& output, const PackOptions& options,
                Progress& progress) {
  const packs::InputTree tree = packs::gather_input(input, output);
  std::optional<packs::Files> base;
  if (!options.base.empty()) base = packs::gather_base(options.base);
  if (!options.dry_run || !output.empty()) {
    refuse_as_output(output, tree.files, "the input");
    if (base) refuse_as_output(output, *base, "the base");
    const std::optional<packs::Place> packed_base = packs::place_of(options.base);
    if (std::error_code ignored; packed_base && fs::equivalent(packed_base->pack->path(), output, ignored))
      throw Error(output, "it is the base", Hint{"give another path"});
    check_writable(output, options.overwrite);
  }
  return blaming(concealed(input), [&] {
    packs::Plan plan = packs::plan_pack(tree, base ? &*base : nullptr, progress);
    if (base) record_base(plan, options, output, progress);
    packs::Sizes sizes;
    if (options.dry_run) {
      sizes = packs::estimate_sizes(plan, progress);
    } else {
      OutputFile file(output, options.overwrite);
      sizes = packs::write_pack(plan, file, output, progress);
      progress.begin("syncing", 0);
      file.commit();
    }
    PackReport report{.path = output,
                      .dry_run = options.dry_run,
                      .is_estimate = sizes.is_estimate,
                      .files = tree.files.bytes.size(),
                      .input_bytes = plan.contents.unpacked_bytes(),
                      .parts = parts_of(plan.contents, sizes),
                      .base = packs::report_of(plan.contents.base),
                      .warnings = std::move(plan.warnings)};
    for (const PackPart& part : report.parts) report.output_bytes += part.output_bytes;
    return report;
  });
}

}  // namespace ckpt
