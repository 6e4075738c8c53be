#include "app/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QComboBox>
#include <QMimeData>
#include <QPushButton>
#include <QStatusBar>
#include <QStyleHints>
#include <QTabWidget>
#include <QtEvents>

#include "app/welcome_page.h"
#include "compare/compare_page.h"
#include "explore/explore_page.h"
#include "export/export_dialog.h"
#include "overview/overview_page.h"
#include "runs/clean_dialog.h"
#include "runs/runs_page.h"
#include "settings/settings_page.h"
#include "support/job.h"
#include "support/job_bar.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

Workspace::Paths dropped_paths(const QMimeData& dropped) {
  Workspace::Paths paths;
  for (const QUrl& url : dropped.urls()) {
    const auto path = to_path(url.isLocalFile() ? url.toLocalFile() : url.toString(QUrl::FullyEncoded));
    if (url.isLocalFile() || is_remote(path)) paths.push_back(path);
  }
  return paths;
}

}  // namespace

MainWindow::MainWindow(Preferences preferences)
    : preferences_(std::move(preferences)), workspace_(new Workspace(this)) {
  apply_theme(preferences_.theme);
  connect(QApplication::styleHints(), &QStyleHints::colorSchemeChanged, this,
          [this] { apply_theme(preferences_.theme); });
  add_file_menu();
  add_view_menu();
  add_help_menu();
  add_pages();
  add_status_bar();
  setAcceptDrops(true);
  if (!restoreGeometry(preferences_.geometry)) resize(1280, 800);

  connect(workspace_, &Workspace::files_changed, this, &MainWindow::show_files);
  connect(workspace_, &Workspace::current_changed, this, &MainWindow::show_current);
  connect(workspace_, &Workspace::comparison_changed, this, &MainWindow::show_comparison);
  connect(this, &MainWindow::failed, error_, &Banner::show_text);
  connect(workspace_, &Workspace::failed, this, &MainWindow::failed);
  show_files();
}

void MainWindow::add_pages() {
  error_ = named("error", new Banner(colours::vermilion, true));
  welcome_ = named("welcome", new WelcomePage({action("open"), action("open_folder"), action("open_url")}));
  overview_ = named("overview", new OverviewPage(action("read_values")));
  explore_ = named("explore", new ExplorePage);
  settings_ = named("settings_page", new SettingsPage);
  compare_ = named("compare_page", new ComparePage(action("compare"), action("swap"), action("read_values")));

  runs_ = named("runs_page", new RunsPage);

  chooser_ = named("chooser", new QComboBox);
  chooser_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  chooser_->setMaximumWidth(460);
  chooser_->setToolTip("The file that Overview, Explore, Settings and Export are about");
  auto* corner = new QWidget;
  auto* controls = new QHBoxLayout(corner);
  controls->setContentsMargins(0, 0, 9, 2);
  controls->addWidget(chooser_);
  controls->addWidget(button_for(action("export")));

  tabs_ = named("tabs", new QTabWidget);
  tabs_->setDocumentMode(true);
  tabs_->setCornerWidget(corner);
  tabs_->addTab(overview_, "Overview");
  tabs_->addTab(explore_, "Explore");
  tabs_->addTab(settings_, "Settings");
  tabs_->addTab(compare_, "Compare");
  stack_ = new QStackedWidget;
  stack_->addWidget(welcome_);
  stack_->addWidget(tabs_);
  stack_->addWidget(runs_);

  setCentralWidget(new QWidget);
  auto* column = new QVBoxLayout(centralWidget());
  column->setContentsMargins(4, 4, 4, 0);
  column->addWidget(error_);
  column->addWidget(stack_, 1);

  connect(welcome_, &WelcomePage::recent_chosen, this,
          [this](const QString& path) { open({to_path(path)}); });
  connect(overview_, &OverviewPage::fix_chosen, this, &MainWindow::export_current);
  connect(runs_, &RunsPage::open_requested, this,
          [this](const std::filesystem::path& path) { open({path}, false); });
  connect(runs_, &RunsPage::clean_requested, this, &MainWindow::open_clean);
  connect(runs_, &RunsPage::pack_requested, this,
          [this](const std::filesystem::path& run) { open_export({run}, {}); });
  connect(chooser_, &QComboBox::activated, workspace_, &Workspace::choose);
}

void MainWindow::add_status_bar() {
  for (const Job* job : workspace_->jobs())
    connect(job, &Job::running_changed, this, &MainWindow::offer_reading);
  auto* progress = new JobBar(reading_jobs());
  connect(progress, &JobBar::cancel_requested, this, &MainWindow::cancel);
  statusBar()->setSizeGripEnabled(false);
  location_ = muted(plain_label());
  location_->setIndent(11);
  location_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  statusBar()->addWidget(location_, 1);
  statusBar()->addPermanentWidget(progress);
  // Fixed, so that the pages do not jump whenever a job starts.
  statusBar()->setFixedHeight(progress->sizeHint().height() + 5);
  progress->hide();
}

void MainWindow::open(const Workspace::Paths& paths, bool may_be_runs) {
  if (paths.empty()) return;
  error_->show_text({});
  statusBar()->clearMessage();
  workspace_->open(paths, may_be_runs);
}

void MainWindow::compare_with(const Workspace::Paths& paths) {
  open(paths.size() == 1 ? Workspace::Paths{workspace_->paths().front(), paths.front()} : paths);
}

void MainWindow::show_view(View view) { tabs_->setCurrentIndex(static_cast<int>(view)); }

bool MainWindow::select(std::string_view path) { return explore_->select(path); }

bool MainWindow::is_busy() const { return std::ranges::any_of(findChildren<Job*>(), &Job::is_running); }

std::vector<Job*> MainWindow::reading_jobs() const {
  std::vector<Job*> jobs = workspace_->jobs();
  jobs.insert(jobs.end(), {explore_->job(), compare_->job()});
  return jobs;
}

void MainWindow::offer_reading() {
  action("read_values")
      ->setEnabled(workspace_->has_unread_values() &&
                   std::ranges::none_of(workspace_->jobs(), &Job::is_running));
}

void MainWindow::cancel() {
  if (std::ranges::none_of(reading_jobs(), &Job::is_running)) return;
  workspace_->cancel();
  for (Job* job : {explore_->job(), compare_->job()}) job->request_stop();
  statusBar()->showMessage("Cancelled.", 8000);
}

void MainWindow::show_files() {
  const Workspace::Paths paths = workspace_->paths();
  const bool is_pair = paths.size() == 2;
  QStringList names;
  chooser_->clear();
  for (std::size_t index = 0; index < paths.size(); ++index) {
    names << workspace_->name_of(index);
    chooser_->addItem((index == 0 ? "Before: " : "After: ") + names.back());
    preferences_.add_recent(paths[index]);
  }
  chooser_->setCurrentIndex(static_cast<int>(workspace_->current_index()));
  chooser_->setVisible(is_pair);
  setWindowTitle(paths.empty() ? "ckpt" : names.join(" → ") + " — ckpt");
  for (QAction* each : std::as_const(file_actions_)) each->setEnabled(workspace_->current() != nullptr);
  for (const char* name : {"reload", "save_chart", "close"}) action(name)->setEnabled(!paths.empty());
  if (workspace_->runs()) {
    runs_folder_ = paths.front();
    runs_->show_usage(workspace_->runs(), runs_folder_);
    location_->setText(shown(runs_folder_.string()));
  }
  action("back")->setEnabled(!runs_folder_.empty() && !workspace_->runs());
  action("swap")->setEnabled(is_pair);
  offer_reading();

  welcome_->show_recent(preferences_.recent);
  stack_->setCurrentIndex(paths.empty() ? 0 : workspace_->runs() ? 2 : 1);
  show_view(is_pair ? View::compare : View::overview);
  if (!paths.empty()) emit preferences_changed(preferences_);
}

void MainWindow::show_current() {
  const DocumentPtr document = workspace_->current();
  location_->setText(document ? shown(without_secrets(document->path()).string()) : QString());
  if (document) overview_->show_document(*document);
  explore_->show_document(document);
  settings_->show_document(document);
}

void MainWindow::show_comparison() {
  if (const ComparisonPtr& comparison = workspace_->comparison()) {
    compare_->show_comparison(comparison, workspace_->name_of(0), workspace_->name_of(1));
  } else {
    compare_->show_comparison(nullptr);
  }
}

void MainWindow::export_current(const RewriteOptions& preset) {
  open_export({workspace_->current()->path(), workspace_->current()}, preset);
}

void MainWindow::open_export(const ExportInput& input, const RewriteOptions& preset) {
  auto* dialog = new ExportDialog(input, preset, this);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  connect(dialog, &ExportDialog::compare_requested, this,
          [this](const std::filesystem::path& original, const std::filesystem::path& output) {
            open({original, output});
          });
  dialog->open();
}

void MainWindow::open_clean(const std::filesystem::path& folder) {
  auto* dialog = new CleanDialog(folder, this);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  connect(dialog, &QDialog::finished, this, [this, dialog] {
    if (dialog->may_have_changed_files()) back_to_runs();
  });
  dialog->open();
}

void MainWindow::back_to_runs() { open({runs_folder_}); }

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (dropped_paths(*event->mimeData()).empty()) return;
  // Never a move, after which the sender may delete the file.
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
  const Workspace::Paths paths = dropped_paths(*event->mimeData());
  if (compare_->isVisible()) {
    compare_with(paths);
  } else {
    open(paths);
  }
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  preferences_.geometry = saveGeometry();
  emit preferences_changed(preferences_);
  event->accept();
}

}  // namespace ckpt::gui
