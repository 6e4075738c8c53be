#include "json_document.h"
#include "pack_json.h"
#include "pack_reports.h"
#include "reports.h"

namespace ckpt::cli {
namespace {

Json settings(const std::vector<Setting>& items) {
  // Built as a list of pairs: inserting by key would search the keys before it each time.
  Json::object_t out;
  for (const auto& [key, value] : items) out.Container::emplace_back(valid_utf8(key), setting(value));
  return out;
}

Json tensor_statistics(const std::optional<Statistics>& stats) {
  if (!stats) return {};
  return {{"min", number(stats->min)},       {"max", number(stats->max)}, {"mean", number(stats->mean)},
          {"std", number(stats->deviation)}, {"zeros", stats->zeros},     {"nan", stats->nans},
          {"inf", stats->infinities}};
}

}  // namespace

void print_json(const Inspected& inspection, const Invocation& invocation) {
  Document out;
  out.add("format", inspection.format)
      .add("layout", inspection.layout)
      .add("file_bytes", inspection.file_bytes)
      .add("parameters", inspection.parameters)
      .add_list("sections", inspection.sections,
                [](const SectionSize& section) {
                  return Json{{"name", text(section.name)},
                              {"role", name_of(section.role)},
                              {"bytes", section.bytes},
                              {"by_dtype", section.by_dtype}};
                })
      .add("overhead_bytes", inspection.overhead_bytes)
      .add("by_dtype", inspection.by_dtype)
      .add_list("findings", inspection.findings,
                [](const Finding& finding) {
                  return Json{{"code", finding.code},
                              {"bytes", finding.bytes},
                              {"paths", texts(finding.paths)},
                              {"message", text(finding.message)},
                              {"command", text_or_null(finding.command)}};
                })
      .add("unconfirmed", texts(inspection.unconfirmed))
      .add_list("files", inspection.files,
                [](const FileSize& file) {
                  return Json{{"name", text(file.name)}, {"role", name_of(file.role)}, {"bytes", file.bytes}};
                })
      .add("pack", pack_summary(inspection.pack))
      .add("estimated_packed_bytes", or_null(inspection.estimated_packed_bytes))
      .add("warnings", array(inspection.warnings, sentence_of))
      .add("warning_codes", array(inspection.warnings, code_of));
  if (std::ranges::count(invocation.by, "module") > 0) {
    out.add_list("modules", inspection.modules, [](const ModuleSize& module) {
      return Json{{"section", text(module.section)}, {"name", text(module.name)}, {"bytes", module.bytes}};
    });
  }
  if (!lists_tensors(invocation.inspect)) return;
  out.add_list("tensors", inspection.tensors, [&](const TensorInfo& tensor) {
    Json item{{"path", text(tensor.path)},
              {"dtype", tensor.dtype},
              {"shape", tensor.shape},
              {"bytes", tensor.bytes},
              {"device", text(tensor.device)},
              {"tied_to", text_or_null(tensor.tied_to)},
              {"copy_of", text_or_null(tensor.copy_of)}};
    if (invocation.inspect.hashes) item["sha256"] = or_null(tensor.sha256);
    if (invocation.inspect.statistics) item["stats"] = tensor_statistics(tensor.statistics);
    return item;
  });
}

void print_json(const Configuration& configuration, const Invocation& invocation) {
  Json batch;
  if (const auto& known = configuration.batch) {
    batch = {{"tokens_per_sample", or_null(known->tokens_per_sample)},
             {"samples_per_device", or_null(known->samples_per_device)},
             {"tokens_per_device", or_null(known->tokens_per_device)},
             {"devices", or_null(known->devices)},
             {"update_freq", or_null(known->update_freq)},
             {"samples_per_update", or_null(known->samples_per_update)},
             {"tokens_per_update", or_null(known->tokens_per_update)}};
  }
  Document out;
  out.add("layout", configuration.layout)
      .add("stored_as", text_or_null(configuration.stored_as))
      .add_list("dimensions", configuration.dimensions,
                [](const Dimension& dimension) {
                  return Json{{"name", dimension.name},
                              {"actual", dimension.actual},
                              {"stored", or_null(dimension.stored)},
                              {"preset", or_null(dimension.preset)}};
                })
      .add("batch", batch)
      .add_list("disagreements", configuration.disagreements, text)
      .add("settings", settings(configuration.settings));
  if (invocation.all) out.add("all", settings(configuration.all));
}

}  // namespace ckpt::cli
