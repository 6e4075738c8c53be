#pragma once
// Each of these is a file, and CommandLine's constructor lists them.

#include "command_line.h"

namespace ckpt::cli {

void add_inspect_and_config(CommandLine& line);
void add_diff(CommandLine& line);
void add_du_and_clean(CommandLine& line);
void add_verify(CommandLine& line);
void add_size_commands(CommandLine& line);
void add_quantize(CommandLine& line);
void add_average(CommandLine& line);
void add_merge(CommandLine& line);
void add_edit_and_recover(CommandLine& line);
void add_pack_and_unpack(CommandLine& line);

}  // namespace ckpt::cli
