#include "json_document.h"
#include "reports.h"

namespace ckpt::cli {
namespace {

Json bad_values_json(const BadValues& values) {
  return {{"path", text(values.path)},
          {"parameter", values.parameters.size() == 1 ? text(values.parameters.front()) : Json()},
          {"candidates", values.parameters.size() > 1 ? texts(values.parameters) : Json::array()},
          {"state", text_or_null(values.state)},
          {"shape", values.shape},
          {"count", values.count},
          {"row_count", values.row_count},
          {"rows", values.rows},
          {"first_index", values.first_index},
          {"first_value", number(values.first_value)}};
}

Json fault_json(const Fault& fault) {
  Json result = {{"code", fault.code}, {"paths", texts(fault.paths)}, {"message", text(fault.message)}};
  if (!fault.tensors.empty()) result["tensors"] = array(fault.tensors, bad_values_json);
  if (!fault.field.empty()) result["field"] = text(fault.field);
  return result;
}

}  // namespace

void print_json(const std::vector<Verified>& results, const Invocation&) {
  const auto describe = [](const Verified& verified) {
    const auto& [path, verification, error] = verified;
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
                {"faults", array(verification.faults, fault_json)},
                {"imports", array(verification.imports, import_of)},
                {"warnings", array(verification.warnings, sentence_of)},
                {"warning_codes", array(verification.warnings, code_of)}};
  };
  Document out;
  if (results.size() > 1) {
    out.add_list("results", results, describe);
    return;
  }
  const Json only = describe(results.front());
  for (const auto& [key, value] : only.items()) out.add(key.c_str(), value);
}

}  // namespace ckpt::cli
