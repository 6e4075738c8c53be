#pragma once

#include <QObject>
#include <vector>

#include "converters/runs.h"
#include "document/comparison.h"

namespace ckpt::gui {

class Job;

/// The one or two open checkpoints, or a folder of runs. What their metadata says appears first, and is
/// replaced once their values have been read. A failure or a cancellation leaves what was open as it was.
class Workspace : public QObject {
  Q_OBJECT

 public:
  using Paths = std::vector<std::filesystem::path>;

  explicit Workspace(QObject* parent);

  /// One checkpoint, two to compare, or a folder of runs.
  void open(const Paths& paths, bool may_be_runs = true);
  void close();
  void cancel();
  /// Reads whatever so far rests on metadata alone. Opening does that by itself, unless a file is remote.
  void read_values();
  /// Chooses the checkpoint that current() gives.
  void choose(std::size_t index);

  Paths paths() const;
  const std::vector<DocumentPtr>& documents() const { return documents_; }
  std::size_t current_index() const { return current_; }
  /// Null if nothing is open.
  DocumentPtr current() const { return documents_.empty() ? nullptr : documents_[current_]; }
  /// Null unless two are open.
  const ComparisonPtr& comparison() const { return comparison_; }
  /// Null unless a folder of runs is open.
  const std::shared_ptr<const DiskUsage>& runs() const { return runs_.usage; }
  bool has_unread_values() const;
  QString name_of(std::size_t index) const;
  std::vector<Job*> jobs() const { return {opening_, reading_}; }

 signals:
  /// Other files are open, or none. The next two signals come first.
  void files_changed();
  void current_changed();
  void comparison_changed();
  void failed(const QString& message);

 private:
  struct Runs {
    std::filesystem::path folder;
    std::shared_ptr<const DiskUsage> usage;
  };

  void replace(std::vector<DocumentPtr> documents, ComparisonPtr comparison, Runs runs);

  std::vector<DocumentPtr> documents_;
  std::size_t current_ = 0;
  ComparisonPtr comparison_;
  Runs runs_;
  Job* opening_;
  Job* reading_;
};

}  // namespace ckpt::gui
