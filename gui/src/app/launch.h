#pragma once

#include <QSize>
#include <optional>
#include <span>

#include "app/main_window.h"
#include "ckpt/help_page.h"

namespace ckpt::gui {

/// What the command line asks for.
struct Launch {
  Workspace::Paths files;
  std::optional<View> view;
  std::optional<std::string> tensor;
  std::optional<Theme> theme;
  std::optional<QSize> size;
  std::optional<QString> screenshot;
  bool wants_help = false;
  bool wants_version = false;
};

HelpPage help_page();

/// Needs no application object, since the result decides which platform that gets. Throws Error.
Launch parse_launch(std::span<char* const> arguments);

/// Shows the window, or saves a picture of it, and returns the exit status. Throws Error.
int run(const Launch& launch);

}  // namespace ckpt::gui
