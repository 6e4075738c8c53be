#include "app/preferences.h"

#include <QFileInfo>
#include <QSettings>

#include "support/text.h"

namespace ckpt::gui {
namespace {

constexpr qsizetype most_recent = 8;

QSettings settings_file() { return QSettings("ckpt", "ckpt-gui"); }

}  // namespace

Preferences Preferences::load() {
  const QSettings file = settings_file();
  return {file.value("geometry").toByteArray(),
          theme_named(file.value("theme").toString()).value_or(Theme::system),
          file.value("recent").toStringList()};
}

void Preferences::store() const {
  QSettings file = settings_file();
  file.setValue("geometry", geometry);
  file.setValue("theme", theme_name(theme));
  file.setValue("recent", recent);
}

void Preferences::add_recent(const std::filesystem::path& path) {
  if (without_secrets(path) != path) return;
  const QString absolute = is_remote(path) ? from_path(path) : QFileInfo(from_path(path)).absoluteFilePath();
  recent.removeAll(absolute);
  recent.prepend(absolute);
  recent = recent.mid(0, most_recent);
}

}  // namespace ckpt::gui
