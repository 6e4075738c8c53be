#include "app/launch.h"

#include <QApplication>
#include <QCommandLineParser>
#include <QSaveFile>

#include "ckpt/url.h"
#include "support/text.h"

namespace ckpt::gui {
namespace {

Error misuse(const QString& cause) { return Error(cause.toStdString() + "; see `ckpt-gui --help`"); }

View parse_view(const QString& name) {
  const qsizetype index = QStringList{"overview", "explore", "settings", "compare"}.indexOf(name);
  if (index < 0) throw misuse("--view " + name + " is no view");
  return static_cast<View>(index);
}

Theme parse_theme(const QString& name) {
  if (const auto theme = theme_named(name)) return *theme;
  throw misuse("--theme " + name + " is no theme");
}

QSize parse_size(const QString& text) {
  const QSize size(text.section('x', 0, 0).toInt(), text.section('x', 1).toInt());
  if (size != size.expandedTo({900, 600}).boundedTo({8000, 8000}))
    throw misuse("--size " + text + " is not from 900x600 to 8000x8000");
  return size;
}

/// Turns to the view and tensor that were asked for, once the files are open.
void navigate(MainWindow& window, const Launch& launch) {
  if (window.workspace().runs() && (launch.tensor || launch.view))
    throw misuse("--view and --select are for a checkpoint, not for a folder of runs");
  if (launch.tensor) {
    window.show_view(View::explore);
    if (!window.select(*launch.tensor))
      throw Error(launch.files.back(),
                  "it has no tensor " + *launch.tensor + "; `ckpt inspect --tensors` lists them");
  }
  if (launch.view) window.show_view(*launch.view);
}

void take_screenshot(MainWindow& window, const Launch& launch) {
  std::optional<QString> failure;
  QObject context;
  QObject::connect(&window, &MainWindow::failed, &context,
                   [&](const QString& message) { failure = message; });
  const auto settle = [&] {
    while (window.is_busy()) QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    // Nested layouts settle one level in each round.
    for (int round = 0; round < 8; ++round) QApplication::processEvents();
    if (failure) throw Error(failure->toStdString());
  };
  settle();
  navigate(window, launch);
  settle();
  QSaveFile file(*launch.screenshot);
  if (!file.open(QIODevice::WriteOnly) || !window.grab().save(&file, "PNG") || !file.commit())
    throw Error(to_path(file.fileName()), "cannot write it: " + file.errorString().toStdString());
}

}  // namespace

HelpPage help_page() {
  return {"gui",
          "Explore, compare and shrink checkpoints in a window",
          "[FILE [FILE]]",
          {{"Flags",
            {{{"--view"},
              "overview|explore|settings|compare",
              "The view to start on",
              {"overview", "explore", "settings", "compare"}},
             {{"--select"}, "PATH", "Start with this tensor selected, such as model/fc.weight"},
             {{"--theme"},
              "system|light|dark",
              "The colours (default: as last time)",
              {"system", "light", "dark"}},
             {{"--size"}, "WIDTHxHEIGHT", "The size of the window (default: as last time, or 1280x800)"},
             {{"--screenshot"}, "OUT.png", "Save a picture of the loaded window and exit. Needs no display"},
             {{"--version"}, "", "Print the version"}}}},
          "Each FILE is a checkpoint's file, folder, pack or URL. Two are compared. A folder of runs shows "
          "as `ckpt du` sees it."};
}

Launch parse_launch(std::span<char* const> arguments) {
  QStringList words;
  for (const char* argument : arguments) words << QString::fromLocal8Bit(argument);
  QCommandLineParser parser;
  for (const char* name : {"view", "select", "theme", "size", "screenshot"})
    parser.addOption({name, "", "value"});
  parser.addOptions({QCommandLineOption(QStringList{"h", "help"}), QCommandLineOption("version")});
  if (!parser.parse(words)) throw misuse(parser.errorText().chopped(1));

  Launch launch{.wants_help = parser.isSet("help"), .wants_version = parser.isSet("version")};
  // From the original bytes, which need not be UTF-8.
  for (const QString& file : parser.positionalArguments())
    launch.files.push_back(concealed(arguments[words.lastIndexOf(file)]));
  if (parser.isSet("view")) launch.view = parse_view(parser.value("view"));
  if (parser.isSet("select")) launch.tensor = parser.value("select").toStdString();
  if (parser.isSet("theme")) launch.theme = parse_theme(parser.value("theme"));
  if (parser.isSet("size")) launch.size = parse_size(parser.value("size"));
  if (parser.isSet("screenshot")) launch.screenshot = parser.value("screenshot");

  if (launch.files.size() > 2) throw misuse("give one checkpoint, or two to compare");
  if (launch.files.empty() && (launch.view || launch.tensor)) throw misuse("--view and --select need a file");
  if (launch.screenshot && !launch.screenshot->endsWith(".png", Qt::CaseInsensitive))
    throw misuse("--screenshot writes a PNG, so its name must end with .png");
  return launch;
}

int run(const Launch& launch) {
  // A screenshot neither depends on what is remembered nor adds to it.
  Preferences preferences = launch.screenshot ? Preferences() : Preferences::load();
  const Theme remembered = preferences.theme;
  preferences.theme = launch.theme.value_or(remembered);
  MainWindow window(preferences);
  if (launch.size) window.resize(*launch.size);

  window.open(launch.files);
  window.show();
  if (launch.screenshot) {
    take_screenshot(window, launch);
    return 0;
  }

  QObject::connect(&window, &MainWindow::preferences_changed, &window, [&](Preferences changed) {
    if (changed.theme == launch.theme) changed.theme = remembered;
    changed.store();
  });
  const auto arrive = [&] {
    try {
      if (window.workspace().paths() == launch.files) navigate(window, launch);
    } catch (const Error& error) {
      emit window.failed(shown(error.what()));
    }
  };
  QObject::connect(&window.workspace(), &Workspace::files_changed, &window, arrive, Qt::SingleShotConnection);
  return QApplication::exec();
}

}  // namespace ckpt::gui
