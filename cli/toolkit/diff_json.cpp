#include "json_document.h"
#include "reports.h"

namespace ckpt::cli {
namespace {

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

}  // namespace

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

}  // namespace ckpt::cli
