#pragma once
// What the commands that write a checkpoint share: their flags for the output, and saving it.

#include "command_line.h"
#include "reports.h"

namespace ckpt::cli {

/// Opens the inputs and changes them. It may add to what will be reported.
using Transform = std::function<Rewrite(const Invocation&, Written&)>;

struct WriterFlags {
  Operands operands;
  bool in_place = true;
  bool ignore_checksums = true;
  const char* format_flag = "--to";
  /// The transform must then call open_draft() or with_adapter().
  bool adapter = true;
};

CLI::App& add_writer(CommandLine& line, const char* name, const char* description, Transform transform,
                     WriterFlags flags = {});

/// For the commands that cast.
void add_max_error(CLI::App& app, SaveOptions& save);

/// Merges what --adapter names, if anything.
Rewrite with_adapter(Rewrite draft, const Invocation& invocation);

/// The first input, as a draft with its adapter. Throws at once if the output would be refused.
Rewrite open_draft(const Invocation& invocation);

}  // namespace ckpt::cli
