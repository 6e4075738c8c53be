// A plan may be minutes old, and its run may still be training, so each step looks again before it acts.

#include <algorithm>

#include "runs/changes.h"
#include "runs/listing.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

class Cleaner {
 public:
  Cleaner(CleanPlan& plan, Progress& progress) : plan_(plan), progress_(progress) {
    for (CleanItem& item : plan.items) {
      if (item.is_verified) verified_.emplace(item.checkpoint.path.parent_path(), &item);
    }
  }

  void run() {
    links_ = list_trees({&plan_.path, 1}, progress_).link_targets;
    // Removing comes first, since stripping a file needs room for its new copy.
    for (const CleanAction action : {CleanAction::remove, CleanAction::strip}) {
      for (CleanItem& item : plan_.items) {
        if (item.action == action) attempt(item);
      }
    }
  }

 private:
  static std::vector<DiskFile> files_of(const CleanItem& item) {
    std::vector<std::string> problems;  // they change the stamp
    return files_of_checkpoint(item.checkpoint.path, problems);
  }

  void check(const CleanItem& item) const {
    const fs::path& path = item.checkpoint.path;
    const Hint again{"run the command again"};
    for (auto [entry, end] = verified_.equal_range(path.parent_path()); entry != end; ++entry) {
      const CleanItem& verified = *entry->second;
      if (stamp_of_files(files_of(verified)) != verified.stamp)
        throw Error(
            path,
            "it stays, because " + verified.checkpoint.path.string() + " has changed since it was verified",
            again);
    }
    const std::set<FileId> written = files_being_written(path.parent_path());
    const std::vector<DiskFile> files = files_of(item);
    if (stamp_of_files(files) != item.stamp)
      throw Error(path, "it stays, because it has changed since the plan was made", again);
    for (const DiskFile& file : files) {
      if (written.contains(file.id)) throw Error(path, "it stays, because it is being written", again);
      if (const auto link = links_.find(file.id); link != links_.end())
        throw Error(path, "it stays, because " + link->second + " now leads to it", again);
    }
  }

  void attempt(CleanItem& item) {
    progress_.advance(0);
    try {
      check(item);
      if (item.action == CleanAction::remove) return remove_checkpoint(item.checkpoint.path);
      item.freed_bytes = strip_in_place(item.checkpoint.path, false, progress_);
      item.stamp = stamp_of_files(files_of(item));
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      plan_.failures.emplace_back(error.what());
      item.reasons = {"could not " + std::string(name_of(item.action)) + " it"};
      item.action = CleanAction::keep;
      item.freed_bytes = 0;
    }
  }

  CleanPlan& plan_;
  Progress& progress_;
  std::multimap<fs::path, const CleanItem*> verified_;
  std::map<FileId, std::string> links_;
};

}  // namespace

CleanPlan clean(CleanPlan plan, Progress& progress) {
  if (plan.is_carried_out) throw Error(plan.path, "this plan has been carried out already");
  Cleaner(plan, progress).run();
  plan.is_carried_out = true;
  plan.freed_bytes = 0;
  for (const CleanItem& item : plan.items) plan.freed_bytes += item.freed_bytes;
  return plan;
}

}  // namespace ckpt
