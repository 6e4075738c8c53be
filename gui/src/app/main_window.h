#pragma once

#include <QMainWindow>

#include "app/preferences.h"
#include "document/workspace.h"

class QComboBox;
class QLabel;
class QStackedWidget;

namespace ckpt::gui {

class Banner;
class ComparePage;
class ExplorePage;
class OverviewPage;
class RunsPage;
class SettingsPage;
class WelcomePage;
struct ExportInput;

/// In the order of the tabs.
enum class View { overview, explore, settings, compare };

class MainWindow : public QMainWindow {
  Q_OBJECT

 public:
  explicit MainWindow(Preferences preferences = {});

  /// One checkpoint, two to compare, or a folder of runs. Returns at once.
  /// The Trainer's folder is both a model and a run, and opens as the run if it may.
  void open(const Workspace::Paths& paths, bool may_be_runs = true);
  void show_view(View view);
  /// Selects a tensor in the Explore view. False if the file has no such path.
  bool select(std::string_view path);

  const Workspace& workspace() const { return *workspace_; }
  /// True while anything is being read, computed or written.
  bool is_busy() const;

 signals:
  void failed(const QString& message);
  void preferences_changed(const ckpt::gui::Preferences& preferences);

 protected:
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;
  void closeEvent(QCloseEvent* event) override;

 private:
  // In main_window_menus.cpp.
  void add_file_menu();
  void add_view_menu();
  void add_help_menu();
  QAction* action(const char* name) const;
  void fill_recent_menu(QMenu* menu);
  Workspace::Paths ask_for(const QString& title, bool folder);
  void ask_for_url(const QString& title, const std::function<void(const std::filesystem::path&)>& use);
  void focus_filter();
  void save_chart();

  void add_pages();
  void add_status_bar();
  void show_files();
  void show_current();
  void show_comparison();
  void compare_with(const Workspace::Paths& paths);
  void export_current(const RewriteOptions& preset);
  void open_export(const ExportInput& input, const RewriteOptions& preset);
  void open_clean(const std::filesystem::path& folder);
  void back_to_runs();
  /// Those that the status bar shows, and Esc cancels.
  std::vector<Job*> reading_jobs() const;
  void offer_reading();
  void cancel();

  Preferences preferences_;
  Workspace* workspace_;
  /// Those that need an open file.
  QList<QAction*> file_actions_;
  /// The folder of runs that was open last.
  std::filesystem::path runs_folder_;

  Banner* error_ = nullptr;
  QStackedWidget* stack_ = nullptr;
  WelcomePage* welcome_ = nullptr;
  QTabWidget* tabs_ = nullptr;
  QComboBox* chooser_ = nullptr;
  QLabel* location_ = nullptr;
  OverviewPage* overview_ = nullptr;
  ExplorePage* explore_ = nullptr;
  SettingsPage* settings_ = nullptr;
  ComparePage* compare_ = nullptr;
  RunsPage* runs_ = nullptr;
};

}  // namespace ckpt::gui
