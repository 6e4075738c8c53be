#include "json_document.h"
#include "reports.h"

namespace ckpt::cli {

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
