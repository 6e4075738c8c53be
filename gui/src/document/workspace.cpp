#include "document/workspace.h"

#include "support/job.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

ComparisonPtr compare(const std::vector<DocumentPtr>& pair, Depth depth, Progress& progress) {
  return Job::make_bulky<Comparison>(pair[0]->file, pair[1]->file, depth, progress);
}

}  // namespace

Workspace::Workspace(QObject* parent) : QObject(parent), opening_(new Job(this)), reading_(new Job(this)) {
  for (const Job* job : jobs()) connect(job, &Job::failed, this, &Workspace::failed);
}

void Workspace::open(const Paths& paths, bool may_be_runs) {
  if (paths.empty()) return;
  if (paths.size() > 2) {
    emit failed(
        QString("These are %1 files. Open one checkpoint, or two to compare them.").arg(paths.size()));
    return;
  }
  opening_->start(
      "Opening " + short_name(paths.back()),
      [paths, may_be_runs](Progress& progress) {
        std::vector<DocumentPtr> documents;
        if (may_be_runs && paths.size() == 1 && is_folder_of_runs(paths.front(), progress)) {
          auto usage = std::make_shared<const DiskUsage>(disk_usage(paths, {}, progress));
          if (!usage->runs.empty())
            return std::tuple(documents, ComparisonPtr(), Runs{paths.front(), std::move(usage)});
        }
        for (const std::filesystem::path& path : paths) {
          documents.push_back(std::make_shared<Document>(Job::make_bulky<OpenFile>(path, progress),
                                                         Depth::metadata, progress));
        }
        return std::tuple(documents,
                          documents.size() == 2 ? compare(documents, Depth::metadata, progress) : nullptr,
                          Runs());
      },
      [this](const auto& opened) { replace(std::get<0>(opened), std::get<1>(opened), std::get<2>(opened)); });
}

void Workspace::close() {
  cancel();
  replace({}, nullptr, {});
}

void Workspace::cancel() {
  opening_->abandon();
  reading_->abandon();
}

void Workspace::choose(std::size_t index) {
  if (index == current_ || index >= documents_.size()) return;
  current_ = index;
  emit current_changed();
}

Workspace::Paths Workspace::paths() const {
  if (runs_.usage) return {runs_.folder};
  Paths all;
  for (const DocumentPtr& document : documents_) all.push_back(document->path());
  return all;
}

QString Workspace::name_of(std::size_t index) const {
  if (runs_.usage) return short_name(runs_.folder);
  return short_name(documents_[index]->path(), documents_[documents_.size() - 1 - index]->path());
}

void Workspace::replace(std::vector<DocumentPtr> documents, ComparisonPtr comparison, Runs runs) {
  reading_->abandon();
  runs_ = std::move(runs);
  documents_ = std::move(documents);
  comparison_ = std::move(comparison);
  current_ = comparison_ ? 1 : 0;
  // Reading the values of a remote file downloads it, which is for the user to ask.
  if (std::ranges::none_of(paths(), is_remote)) read_values();
  emit current_changed();
  emit comparison_changed();
  emit files_changed();
}

bool Workspace::has_unread_values() const {
  return std::ranges::count(documents_, Depth::metadata, &Document::depth) > 0;
}

void Workspace::read_values() {
  if (comparison_ && comparison_->depth == Depth::metadata) {
    reading_->start(
        "Comparing",
        [pair = documents_](Progress& progress) { return compare(pair, Depth::values, progress); },
        [this](const ComparisonPtr& comparison) {
          comparison_ = comparison;
          read_values();
          emit comparison_changed();
        });
    return;
  }
  for (std::size_t turn = 0; turn < documents_.size(); ++turn) {
    const std::size_t index = (current_ + turn) % documents_.size();
    if (documents_[index]->depth == Depth::values) continue;
    reading_->start(
        name_of(index),
        [file = documents_[index]->file](Progress& progress) {
          return std::make_shared<const Document>(file, Depth::values, progress);
        },
        [this, index](const DocumentPtr& document) {
          documents_[index] = document;
          read_values();
          if (index == current_) emit current_changed();
        });
    return;
  }
}

}  // namespace ckpt::gui
