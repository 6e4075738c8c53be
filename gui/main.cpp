#include <QApplication>
#include <QIcon>
#include <QScopeGuard>
#include <iostream>

#include "app/launch.h"
#include "ckpt/text.h"
#include "support/job.h"

namespace {

/// The offscreen platform warns that it has no window manager to tell, each time a layout changes.
void print_unless_about_size_hints(QtMsgType /*type*/, const QMessageLogContext& /*context*/,
                                   const QString& message) {
  if (!message.contains("propagateSizeHints")) std::cerr << message.toStdString() << '\n';
}

/// Qt would abort for want of a display.
void choose_platform(const ckpt::gui::Launch& launch) {
  if (launch.screenshot) {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    qInstallMessageHandler(print_unless_about_size_hints);
  } else if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                                 qEnvironmentVariableIsEmpty)) {
    throw ckpt::Error("there is no display to open a window on; --screenshot OUT.png needs none");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const ckpt::gui::Launch launch = ckpt::gui::parse_launch({argv, argv + argc});
  if (launch.wants_help || launch.wants_version) {
    std::cout << (launch.wants_help ? ckpt::render(ckpt::gui::help_page()) : "ckpt-gui " CKPT_VERSION "\n");
    return 0;
  }
  choose_platform(launch);
  const QApplication application(argc, argv);
  QApplication::setApplicationVersion(CKPT_VERSION);
  QApplication::setDesktopFileName("ckpt-gui");
  QApplication::setWindowIcon(QIcon(":/ckpt-gui.svg"));
  const auto finish_jobs = qScopeGuard(ckpt::gui::Job::wait_for_all);
  return ckpt::gui::run(launch);
} catch (const std::exception& error) {
  std::cerr << "ckpt-gui: " << ckpt::printable(error.what()) << '\n';
  return 2;
}
