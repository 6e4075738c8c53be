#pragma once

#include <QByteArray>
#include <QStringList>
#include <filesystem>

#include "support/theme.h"

namespace ckpt::gui {

/// What is remembered from one run to the next.
struct Preferences {
  QByteArray geometry;
  Theme theme = Theme::system;
  /// Newest first.
  QStringList recent;

  static Preferences load();
  void store() const;
  /// A URL that may hold a secret is left out.
  void add_recent(const std::filesystem::path& path);
};

}  // namespace ckpt::gui
