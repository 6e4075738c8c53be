#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/findings.h"
#include "analysis/suggested_commands.h"
#include "ckpt/text.h"
#include "layout/folder_inventory.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

bool is_worth_telling(const Survey& survey, std::uint64_t bytes) {
  constexpr std::uint64_t least = 4096;
  return bytes >= least && bytes >= survey.ledger.file_bytes / 20;
}

/// The tensors of a section, or under one key of a root that is the weights.
struct Subtree {
  std::string path;
  const Section* section;
  std::uint64_t bytes = 0;
  std::multiset<Shape> shapes;
};

std::vector<Subtree> subtrees_of(const Survey& survey) {
  std::vector<Subtree> subtrees;
  for (std::size_t name = 0; name < survey.size(); ++name) {
    const NamedTensor& named = survey[name];
    const Section& section = survey.inventory.layout.sections[named.section];
    if (named.is_training_state() || file_at(survey.checkpoint.source, named.path)) continue;
    // The layers of one model are often alike, and a root that is a model has only layers.
    const bool has_networks = survey.inventory.layout.name == "unknown" && contains(named.path, "/");
    if (section.path.empty() && !has_networks) continue;
    const std::string path = section.path.empty() ? named.path.substr(0, named.path.find('/')) : section.path;
    if (subtrees.empty() || subtrees.back().path != path) subtrees.push_back({path, &section});
    subtrees.back().bytes += survey.ledger.names[name].bytes;
    if (!named.shape().empty()) subtrees.back().shapes.insert(named.shape());
  }
  return subtrees;
}

void find_unexplained_tensors(const Survey& survey, Findings& findings) {
  std::vector<Subtree> subtrees = subtrees_of(survey);
  std::erase_if(subtrees, [&](const Subtree& subtree) { return !is_worth_telling(survey, subtree.bytes); });
  std::ranges::stable_sort(subtrees, {}, [](const Subtree& subtree) { return subtree.section; });
  for (auto subtree = subtrees.begin(); subtree != subtrees.end(); ++subtree) {
    const auto first = std::ranges::find(subtrees.begin(), subtree, subtree->shapes, &Subtree::shapes);
    Finding finding{.bytes = subtree->bytes, .paths = {subtree->path}};
    const Value value = survey.checkpoint.root.at(subtree->path);
    if (first != subtree && first->section->role == Role::weights && subtree->shapes.size() > 1) {
      finding.code = "second_model";
      finding.message = fmt::format(
          "{} has the same shapes as {}: a second copy of the model, or another network like it. ckpt keeps "
          "both.",
          subtree->path, first->path);
    } else if (subtree->section->is_unidentified || (names_optimizer(last_part(subtree->path, "/")) &&
                                                     !is_state_dict(value) && !is_module(value))) {
      finding.code = "unidentified";
      finding.message =
          fmt::format("Nothing shows what the tensors in {} are for, so ckpt keeps them.", subtree->path);
    } else {
      continue;
    }
    finding.command = drop_command_for(survey.checkpoint.source, finding.paths);
    findings.push_back(std::move(finding));
  }
}

/// Python's lists and strings lie in the pickle, where they count as overhead.
void find_large_values(const Survey& survey, Findings& findings) {
  constexpr std::uint64_t least = 1 << 20;
  const Checkpoint& checkpoint = survey.checkpoint;
  const Value& root = checkpoint.root;
  if (survey.ledger.overhead < least || !checkpoint.source.format.starts_with("torch-") || !root.fields() ||
      is_module(root))
    return;
  const std::uint64_t empty = write_torch({}, "", {.dry_run = true});
  std::set<const void*> seen;
  for_each_member(root, [&](const std::string& key, const Value& value) {
    if (value.record() || !value.identity() || !seen.insert(value.identity()).second ||
        key == survey.inventory.layout.framework->verbatim || holds_tensors(value))
      return;
    const std::uint64_t bytes = write_torch(value, "", {.dry_run = true}) - empty;
    if (bytes < least || !is_worth_telling(survey, bytes)) return;
    const std::string path = join_path("", key);
    findings.push_back(
        {"log",
         bytes,
         {path},
         fmt::format("{} holds Python values and no tensor, as a log or a history does. ckpt keeps it.",
                     path),
         std::nullopt,
         drop_command_for(checkpoint.source, {path})});
  });
}

void find_files(const Survey& survey, Findings& findings) {
  const Source& source = survey.checkpoint.source;
  const auto add = [&](std::string_view code, std::initializer_list<FileRole> roles, const char* text) {
    Finding finding{std::string(code)};
    for (const FolderFile& file : source.folder) {
      if (std::ranges::count(roles, file.role) == 0) continue;
      finding.bytes += file.size();
      finding.paths.push_back(file.name);
    }
    if (finding.paths.empty() || (code == "log" && !is_worth_telling(survey, finding.bytes))) return;
    finding.paths = top_names(source, finding.paths);
    finding.message = fmt::format(fmt::runtime(text), list_some(finding.paths));
    finding.command = drop_command_for(source, finding.paths);
    findings.push_back(std::move(finding));
  };
  add("formats", {FileRole::superseded},
      "By their names, the weights are here in several formats, and their loader passes over {}.");
  add("formats", {FileRole::variant},
      "By their names, these are the model again, for other runtimes or in another precision: {}.");
  add("checkpoints", {FileRole::checkpoint}, "Earlier saves of the run are in {}.");
  add("log", {FileRole::log, FileRole::hidden}, "Logs and hidden files are in {}.");
}

}  // namespace

void find_extras(const Survey& survey, Findings& findings) {
  for (const auto find : {find_unexplained_tensors, find_large_values, find_files}) find(survey, findings);
}

}  // namespace ckpt
