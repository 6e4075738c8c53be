#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "ckpt/text.h"
#include "reports.h"

namespace ckpt::cli {
namespace {

using Json = nlohmann::ordered_json;

Json text(std::string_view bytes) { return valid_utf8(bytes); }

Json text_or_null(const std::string& bytes) { return bytes.empty() ? Json() : text(bytes); }

Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

template <typename Item, typename Convert>
Json array(const std::vector<Item>& items, Convert convert) {
  Json out = Json::array();
  for (const Item& item : items) out.push_back(convert(item));
  return out;
}

template <typename Item>
Json or_null(const std::optional<Item>& item) {
  return item ? Json(*item) : Json();
}

Json texts(const std::vector<std::string>& items) { return array(items, text); }

Json shares(const std::vector<Share>& items) {
  return array(items, [](const Share& share) { return Json{{"code", share.code}, {"bytes", share.bytes}}; });
}

/// A setting is a scalar or a flat list of them. Anything else is given as Python would print it.
Json scalar(const Value& value) {
  if (value.is_none()) return {};
  if (value.boolean()) return *value.boolean();
  if (value.integer()) return *value.integer();
  if (value.number()) return number(*value.number());
  return value.text() ? text(*value.text()) : text(repr(value, 2000));
}

Json setting(const Value& value) {
  if (value.fields() && value.fields()->entries.empty()) return Json::object();
  return value.sequence() ? array(value.sequence()->items, scalar) : scalar(value);
}

Json settings(const std::vector<Setting>& items) {
  // Built as a list of pairs: inserting by key would search the keys before it each time.
  Json::object_t out;
  for (const auto& [key, value] : items) out.Container::emplace_back(valid_utf8(key), setting(value));
  return out;
}

Json setting_changes(const std::vector<SettingChange>& changes) {
  return array(changes, [](const SettingChange& change) {
    return Json{{"key", text(change.key)},
                {"before", setting(change.before.value_or(Value()))},
                {"after", setting(change.after.value_or(Value()))},
                {"status", !change.before  ? "added"
                           : !change.after ? "removed"
                                           : "changed"}};
  });
}

void add_movement(Json& out, const std::optional<Movement>& movement) {
  out["max_abs"] = movement ? number(movement->max_abs) : Json();
  out["rel_l2"] = movement ? number(movement->rel_l2) : Json();
  out["cosine"] = movement ? number(movement->cosine) : Json();
}

Json tensor_side(const std::optional<TensorSide>& side) {
  if (!side) return {};
  return {{"path", text(side->path)},
          {"dtype", side->dtype},
          {"shape", side->shape},
          {"tied_to", text_or_null(side->tied_to)}};
}

Json tensor_statistics(const std::optional<Statistics>& stats) {
  if (!stats) return {};
  return {{"min", number(stats->min)},       {"max", number(stats->max)}, {"mean", number(stats->mean)},
          {"std", number(stats->deviation)}, {"zeros", stats->zeros},     {"nan", stats->nans},
          {"inf", stats->infinities}};
}

/// Prints one object, a key to a line. A long list is printed item by item instead of being built whole.
class Document {
 public:
  Document& add(const char* key, const Json& value) {
    open(key);
    put(value);
    return *this;
  }

  template <typename Item, typename Convert>
  Document& add_list(const char* key, const std::vector<Item>& items, Convert convert) {
    open(key);
    std::fputs("[", stdout);
    for (const Item& item : items) {
      std::fputs(&item == items.data() ? "\n    " : ",\n    ", stdout);
      put(convert(item));
    }
    std::fputs(items.empty() ? "]" : "\n  ]", stdout);
    return *this;
  }

  ~Document() { std::fputs("\n}\n", stdout); }

 private:
  void open(const char* key) { std::printf("%s\n  \"%s\": ", std::exchange(separator_, ","), key); }
  // ASCII only, so that no control character from a file reaches a terminal.
  static void put(const Json& value) { std::fputs(value.dump(-1, ' ', true).c_str(), stdout); }

  const char* separator_ = "{";
};

}  // namespace

void print_json(const Inspection& inspection, const Invocation& invocation) {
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
      .add("warnings", texts(inspection.warnings));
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

void print_json(const Difference& difference, const Invocation&) {
  Document()
      .add("size", {{"before", difference.bytes_before},
                    {"after", difference.bytes_after},
                    {"causes", shares(difference.causes)}})
      .add("differs", difference.differs())
      .add("config", setting_changes(difference.settings))
      .add("state", setting_changes(difference.state))
      .add_list("tensors", difference.tensors,
                [](const TensorChange& change) {
                  Json item{{"path", text(change.path)}, {"status", name_of(change.status)}};
                  add_movement(item, change.movement);
                  item.update({{"role", name_of(change.role)},
                               {"equal", or_null(change.equal)},
                               {"tied", change.tied},
                               {"untied", change.untied},
                               {"before", tensor_side(change.before)},
                               {"after", tensor_side(change.after)}});
                  return item;
                })
      .add_list("modules", difference.modules,
                [](const ModuleChange& module) {
                  Json item{{"name", text(module.name)},
                            {"tensors", module.tensors},
                            {"changed", module.changed},
                            {"frozen", module.frozen()}};
                  add_movement(item, module.measured > 0 ? std::optional(module.movement) : std::nullopt);
                  item.update({{"measured", module.measured}, {"unknown", module.unknown}});
                  return item;
                })
      .add_list("files", difference.files,
                [](const FileChange& file) {
                  return Json{{"name", text(file.name)},
                              {"role", name_of(file.role)},
                              {"status", name_of(file.status)}};
                })
      .add("unconfirmed", texts(difference.unconfirmed));
}

void print_json(const std::vector<Verified>& results, const Invocation&) {
  const auto describe = [](const Verified& verified) {
    const auto& [path, verification, error] = verified;
    const auto fault_of = [](const Fault& fault) {
      return Json{{"code", fault.code}, {"paths", texts(fault.paths)}, {"message", text(fault.message)}};
    };
    const auto import_of = [](const Import& import) {
      return Json{{"name", text(import.name)}, {"weights_only", import.weights_only}};
    };
    if (error)
      return Json{{"path", text(path.string())},
                  {"error", {{"message", text(error->cause())}, {"hint", text_or_null(error->hint())}}}};
    return Json{{"path", text(path.string())},
                {"format", text_or_null(verification.format)},
                {"tensors", verification.tensors},
                {"checksummed", verification.checksummed},
                {"faults", array(verification.faults, fault_of)},
                {"imports", array(verification.imports, import_of)},
                {"warnings", texts(verification.warnings)}};
  };
  Document out;
  if (results.size() > 1) {
    out.add_list("results", results, describe);
    return;
  }
  const Json only = describe(results.front());
  for (const auto& [key, value] : only.items()) out.add(key.c_str(), value);
}

void print_json(const Written& written, const Invocation&) {
  const SaveReport& report = written.report;
  Json cast;
  if (const auto& outcome = report.cast) {
    cast = {{"dtype", name_of(outcome->dtype)},
            {"tensors", outcome->tensors},
            {"lossless", outcome->max_error == 0},
            {"max_error", number(outcome->max_error)},
            {"max_error_path", text_or_null(outcome->max_error_path)}};
  }
  Document out;
  out.add("output", text(report.path.string()))
      .add("format", report.format)
      .add("dry_run", report.dry_run)
      .add("input_bytes", report.input_bytes)
      .add("output_bytes", report.output_bytes)
      .add("estimated", report.is_estimate)
      .add("steps", shares(report.steps))
      .add("cast", cast)
      .add_list("notes", report.notes, text)
      .add_list("warnings", report.warnings, text);
  if (written.lost) out.add_list("lost", *written.lost, text);
}

}  // namespace ckpt::cli
