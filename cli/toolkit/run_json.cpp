#include "json_document.h"
#include "run_reports.h"

namespace ckpt::cli {
namespace {

Json json_of(const RunCheckpoint& checkpoint) {
  Json by_role = Json::object();
  for (const Role role : {Role::weights, Role::optimizer, Role::ema, Role::other})
    by_role[std::string(name_of(role))] = checkpoint.bytes_of(role);
  const std::optional<Metric>& metric = checkpoint.metric;
  return {{"path", text(checkpoint.path.string())},
          {"format", text_or_null(checkpoint.format)},
          {"layout", text_or_null(checkpoint.layout)},
          {"status", name_of(checkpoint.condition)},
          {"problem", text_or_null(checkpoint.problem)},
          {"step", or_null(checkpoint.step)},
          {"epoch", or_null(checkpoint.epoch)},
          {"metric", metric ? Json{{"name", text(metric->name)}, {"value", number(metric->value)}} : Json()},
          {"save", checkpoint.is_save},
          {"best", checkpoint.is_best},
          {"last", checkpoint.is_last},
          {"has_optimizer", checkpoint.has_optimizer},
          {"bytes", checkpoint.bytes},
          {"by_role", std::move(by_role)},
          {"link_to", text_or_null(checkpoint.link_to.string())},
          {"copy_of", text_or_null(checkpoint.copy_of.string())},
          {"refs", texts(checkpoint.refs)}};
}

Json json_of(const Reclaimable& reclaimable) {
  return {{"removing", reclaimable.by_removing},
          {"stripping", reclaimable.by_stripping},
          {"linking", reclaimable.by_linking}};
}

Json json_of(const Run& run) {
  const auto path_at = [&](std::optional<std::size_t> index) {
    return index ? text(run.checkpoints[*index].path.string()) : Json();
  };
  return {{"path", text(run.path.string())},
          {"bytes", run.bytes},
          {"metric", text_or_null(run.metric)},
          {"maximize", or_null(run.maximize)},
          {"best", path_at(run.best)},
          {"last", path_at(run.last)},
          {"cache", run.is_cache},
          {"open_question", text_or_null(run.open_question)},
          {"reclaimable_bytes", run.reclaimable.together},
          {"reclaimable_by", json_of(run.reclaimable)},
          {"estimated_packed_bytes", run.packing ? Json(run.packing->packed_bytes) : Json()}};
}

}  // namespace

void print_json(const DiskUsage& usage, const Invocation&) {
  std::vector<std::pair<std::size_t, const RunCheckpoint*>> checkpoints;
  for (std::size_t run = 0; run < usage.runs.size(); ++run) {
    for (const RunCheckpoint& checkpoint : usage.runs[run].checkpoints)
      checkpoints.emplace_back(run, &checkpoint);
  }
  Document()
      .add("bytes", usage.bytes)
      .add("other_bytes", usage.other_bytes)
      .add("folder_bytes", usage.folder_bytes)
      .add("reclaimable_bytes", usage.reclaimable.together)
      .add("reclaimable_by", json_of(usage.reclaimable))
      .add_list("runs", usage.runs, [](const Run& run) { return json_of(run); })
      .add_list("checkpoints", checkpoints,
                [](const auto& entry) {
                  Json described = json_of(*entry.second);
                  described["run"] = entry.first;
                  return described;
                })
      .add("warnings", array(usage.warnings, sentence_of))
      .add("warning_codes", array(usage.warnings, code_of));
}

void print_json(const CleanPlan& plan, const Invocation&) {
  std::vector<std::string> kept;
  std::vector<std::string> removed;
  std::vector<std::string> stripped;
  for (const CleanItem& item : plan.items) {
    (item.action == CleanAction::remove ? removed : kept).push_back(item.checkpoint.path.string());
    if (item.action == CleanAction::strip) stripped.push_back(kept.back());
  }
  Document()
      .add("dry_run", !plan.is_carried_out)
      .add_list("kept", kept, text)
      .add_list("removed", removed, text)
      .add_list("stripped", stripped, text)
      .add("freed_bytes", plan.freed_bytes)
      .add_list("checkpoints", plan.items,
                [](const CleanItem& item) {
                  Json described = json_of(item.checkpoint);
                  described["action"] = name_of(item.action);
                  described["reasons"] = texts(item.reasons);
                  described["verified"] = item.is_verified;
                  described["freed_bytes"] = item.freed_bytes;
                  return described;
                })
      .add("warnings", array(plan.warnings, sentence_of))
      .add("warning_codes", array(plan.warnings, code_of))
      .add("failures", texts(plan.failures));
}

void print_json(const Timeline& timeline, const Invocation&) {
  const auto event_json = [&](const std::optional<TimelineEvent>& event) {
    if (!event) return Json();
    const RunCheckpoint& checkpoint = timeline.points[event->point].checkpoint;
    return Json{{"path", text(checkpoint.path.string())},
                {"step", or_null(checkpoint.step)},
                {"message", text(event->message)}};
  };
  const auto point_json = [](const TimelinePoint& point) {
    Json described = json_of(point.checkpoint);
    described["movement"] =
        array(point.movement, [](std::optional<double> moved) { return moved ? number(*moved) : Json(); });
    described["faults"] = texts(point.faults);
    return described;
  };
  Document()
      .add("path", text(timeline.run.path.string()))
      .add("modules", texts(timeline.modules))
      .add_list("checkpoints", timeline.points, point_json)
      .add("first_non_finite", event_json(timeline.first_non_finite))
      .add("first_jump", event_json(timeline.first_jump))
      .add("warnings", array(timeline.warnings, sentence_of))
      .add("warning_codes", array(timeline.warnings, code_of));
}

}  // namespace ckpt::cli
