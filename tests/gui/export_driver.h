#pragma once

#include <QLineEdit>
#include <QTabBar>

#include "charts/waterfall.h"
#include "driver.h"
#include "export/export_dialog.h"
#include "support/text.h"

namespace ckpt::gui {

/// The base of the suites that use the export dialog.
class ExportDriver : public Driver {
 protected:
  ExportDialog* dialog() { return window->findChild<ExportDialog*>(); }
  QString headline() { return text_of("size", dialog()); }

  void begin_export(const std::filesystem::path& input, const char* button = "shrink") {
    delete dialog();
    open({input});
    click(button);
    find<QLineEdit>("output")->setText(from_path(temporary("it's small.pt")));
  }

  std::int64_t predicted_size() {
    if (!QTest::qWaitFor([&] { return !headline().startsWith("Working"); }, 120'000) ||
        !headline().startsWith("Will write"))
      throw Error("no prediction: " + text_of("export_error").toStdString());
    return find<Waterfall>("steps")->steps().back().to;
  }

  void export_now() {
    click("export", dialog());
    settle();
  }

  void choose_task(Task task) { find<QTabBar>("tasks")->setCurrentIndex(static_cast<int>(task)); }

  /// Exports, and returns the output, which the command on show must then write again byte for byte.
  std::filesystem::path export_both_ways() {
    const std::filesystem::path output = to_path(find<QLineEdit>("output")->text());
    predicted_size();
    export_now();
    if (!headline().startsWith("Wrote")) throw Error(text_of("export_error").toStdString());
    const QByteArray written = bytes_of(output);
    std::filesystem::remove_all(output);
    const Exit exit = shell(text_of("command"));
    if (exit.status != 0 || bytes_of(output) != written)
      throw Error("the command disagrees: " + (text_of("command") + '\n' + exit.errors).toStdString());
    return output;
  }
};

}  // namespace ckpt::gui
