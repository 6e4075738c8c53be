#pragma once

#include "ckpt/help_page.h"

namespace ckpt::manual {

std::string man_page(const HelpPage& page, const std::vector<HelpPage>& commands);
std::string bash_completion(const HelpPage& program, const std::vector<HelpPage>& commands);
std::string zsh_completion(const HelpPage& program, const std::vector<HelpPage>& commands);

}  // namespace ckpt::manual
