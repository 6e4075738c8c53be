#include <QActionGroup>
#include <QApplication>
#include <QFileDialog>
#include <QInputDialog>
#include <QLineEdit>
#include <QMenuBar>
#include <QMessageBox>
#include <QStackedWidget>
#include <QStatusBar>
#include <QTabWidget>

#include "app/main_window.h"
#include "app/welcome_page.h"
#include "charts/chart.h"
#include "support/text.h"
#include "support/widgets.h"

namespace ckpt::gui {
namespace {

constexpr const char* keys_help = R"(<table cellspacing="6">
<tr><th align="left" colspan="2">Anywhere</th></tr>
<tr><td>Ctrl+1 to Ctrl+4</td><td>Overview, Explore, Settings, Compare</td></tr>
<tr><td>Ctrl+F</td><td>Filter or search</td></tr>
<tr><td>Esc</td><td>Cancel reading</td></tr>
<tr><th align="left" colspan="2">In the treemap</th></tr>
<tr><td>Left, Right</td><td>Previous or next neighbour</td></tr>
<tr><td>Up, Down</td><td>Out to the group, or into it</td></tr>
<tr><td>Enter, double-click, wheel</td><td>Zoom in</td></tr>
<tr><td>Backspace, Home</td><td>Zoom out one level, or all the way</td></tr>
</table>)";

}  // namespace

QAction* MainWindow::action(const char* name) const { return menuBar()->findChild<QAction*>(name); }

void MainWindow::add_file_menu() {
  QMenu* menu = menuBar()->addMenu("&File");
  // Ctrl+E and Ctrl+D would be easier to remember, but on X11 a filter box takes them for editing.
  const auto add = [&](const char* name, const char* text, const char* keys,
                       const std::function<void()>& act) {
    return named(name, menu->addAction(text, QKeySequence(keys), this, act));
  };
  add("open", "&Open File…", "Ctrl+O", [this] { open(ask_for("Open One Checkpoint, or Two", false)); });
  add("open_folder", "Open &Folder…", "Ctrl+Shift+O",
      [this] { open(ask_for("Open a Model, or a Folder of Runs", true)); });
  add("open_url", "Open &URL…", "Ctrl+L",
      [this] { ask_for_url("Open a URL", [this](const auto& url) { open({url}); }); });
  QMenu* recent = named("recent_menu", menu->addMenu("Open &Recent"));
  connect(recent, &QMenu::aboutToShow, this, [this, recent] { fill_recent_menu(recent); });
  add("reload", "Re&load", "F5", [this] { open(workspace_->paths(), workspace_->runs() != nullptr); });
  add("read_values", "Read the &Values", "Ctrl+R", [this] { workspace_->read_values(); });
  add("back", "&Back to the Runs", "Alt+Left", [this] { back_to_runs(); });
  menu->addSeparator();
  file_actions_ << add("compare", "&Compare with File…", "Ctrl+M", [this] {
    compare_with(ask_for("Compare With", false));
  }) << add("compare_folder", "Compare with Fol&der…", "Ctrl+Shift+M", [this] {
    compare_with(ask_for("Compare With", true));
  }) << add("compare_url", "Co&mpare with URL…", "Ctrl+Shift+L", [this] {
    ask_for_url("Compare With", [this](const auto& url) { compare_with({url}); });
  });
  add("swap", "S&wap Before and After", "Ctrl+T",
      [this] { open({workspace_->paths().back(), workspace_->paths().front()}); });
  menu->addSeparator();
  file_actions_ << add("export", "&Export…", "Ctrl+S", [this] { export_current(shrink_options()); });
  add("save_chart", "&Save Chart…", "Ctrl+Shift+S", [this] { save_chart(); });
  menu->addSeparator();
  add("close", "Close", "Ctrl+W", [this] { workspace_->close(); });
  add("quit", "&Quit", "Ctrl+Q", [this] { close(); });
}

void MainWindow::add_view_menu() {
  QMenu* menu = menuBar()->addMenu("&View");
  for (int index = 0; const char* title : {"&Overview", "&Explore", "&Settings", "&Compare"}) {
    const auto view = static_cast<View>(index++);
    file_actions_ << menu->addAction(title, QKeySequence(QString("Ctrl+%1").arg(index)), this,
                                     [this, view] { show_view(view); });
  }
  menu->addSeparator();
  file_actions_ << menu->addAction("&Find", QKeySequence::Find, this, &MainWindow::focus_filter);
  menu->addAction("Cancel &Reading", QKeySequence(Qt::Key_Escape), this, &MainWindow::cancel);
  menu->addSeparator();

  auto* themes = new QActionGroup(this);
  for (const Theme theme : {Theme::system, Theme::light, Theme::dark}) {
    QAction* choice = menu->addAction(capitalised(theme_name(theme)) + " Colours", this, [this, theme] {
      apply_theme(preferences_.theme = theme);
      emit preferences_changed(preferences_);
    });
    choice->setObjectName(theme_name(theme));
    choice->setCheckable(true);
    choice->setChecked(theme == preferences_.theme);
    themes->addAction(choice);
  }
}

void MainWindow::add_help_menu() {
  QMenu* menu = menuBar()->addMenu("&Help");
  menu->addAction("&Keys", QKeySequence::HelpContents, this,
                  [this] { QMessageBox::about(this, "Keys", keys_help); });
  menu->addAction("&About", this, [this] {
    QMessageBox::about(this, "About ckpt",
                       "ckpt " + QApplication::applicationVersion() +
                           "\nSays why a checkpoint is as big as it is, and writes the small one.");
  });
}

void MainWindow::fill_recent_menu(QMenu* menu) {
  menu->clear();
  for (const QString& path : std::as_const(preferences_.recent))
    menu->addAction(path_caption(path, fontMetrics()), this, [this, path] { open({to_path(path)}); });
  menu->addSeparator();
  QAction* forget = menu->addAction("&Clear the List", this, [this] {
    preferences_.recent.clear();
    welcome_->show_recent({});
    emit preferences_changed(preferences_);
  });
  forget->setEnabled(!preferences_.recent.empty());
}

Workspace::Paths MainWindow::ask_for(const QString& title, bool folder) {
  const QString last = preferences_.recent.value(0);
  QFileDialog dialog(this, title, is_remote(to_path(last)) ? QString() : QFileInfo(last).path());
  dialog.setFileMode(folder ? QFileDialog::Directory : QFileDialog::ExistingFiles);
  // A model in Hugging Face's cache is links, whose targets have no telling names.
  dialog.setOption(QFileDialog::DontResolveSymlinks);
  Workspace::Paths paths;
  if (dialog.exec() != QDialog::Accepted) return paths;
  for (const QString& path : dialog.selectedFiles()) paths.push_back(to_path(path));
  return paths;
}

void MainWindow::ask_for_url(const QString& title,
                             const std::function<void(const std::filesystem::path&)>& use) {
  auto* dialog = named("url_dialog", new QInputDialog(this));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle(title);
  dialog->setLabelText(
      "The URL of a file, or hf://OWNER/NAME for a model on Hugging Face.\nOnly its metadata is fetched, "
      "until you ask for values.");
  connect(dialog, &QInputDialog::textValueSelected, this, [use](const QString& text) {
    if (!text.trimmed().isEmpty()) use(to_path(text.trimmed()));
  });
  dialog->open();
}

void MainWindow::focus_filter() {
  const auto visible_filter = [this] {
    auto* filter = tabs_->currentWidget()->findChild<QLineEdit*>("filter");
    return filter && filter->isVisible() ? filter : nullptr;
  };
  if (!visible_filter()) show_view(View::explore);
  visible_filter()->setFocus();
  visible_filter()->selectAll();
}

void MainWindow::save_chart() {
  QList<Chart*> charts = stack_->currentWidget()->findChildren<Chart*>();
  charts.removeIf([](const Chart* chart) { return !chart->isVisible(); });
  if (charts.empty()) {
    statusBar()->showMessage("This view has no chart to save.", 5000);
    return;
  }
  const auto prominence = [](const Chart* chart) { return std::pair(chart->hasFocus(), chart->width()); };
  std::ranges::max(charts, {}, prominence)->save_interactively();
}

}  // namespace ckpt::gui
