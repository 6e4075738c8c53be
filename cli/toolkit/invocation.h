#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/diff.h"
#include "ckpt/surgery.h"
#include "converters/formats.h"
#include "converters/verify.h"

namespace ckpt::cli {

enum class Command { inspect, config, diff, verify, shrink, cast, strip, convert, average, edit, recover };

/// A parsed command line.
struct Invocation {
  Command command = Command::inspect;
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  bool json = false;
  /// Leave nothing out of the report.
  bool all = false;
  /// The breakdowns of `inspect`.
  std::vector<std::string> by = {"section", "dtype"};
  /// `average`: take so many of a folder's checkpoints.
  std::optional<std::size_t> last;

  ReadOptions read;
  InspectOptions inspect;
  DiffOptions diff;
  VerifyOptions verify;
  RewriteOptions rewrite;
  EditOptions edit;
  SaveOptions save;
  /// Flags that were given and can have no effect.
  std::vector<std::string> warnings;
};

/// Null if it has only printed the help or the version. Throws Error for a malformed command line.
std::optional<Invocation> parse_command_line(int argc, char** argv);

/// Returns the exit status.
int run(const Invocation& invocation);

}  // namespace ckpt::cli
