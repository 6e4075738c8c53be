// write_manual CKPT FOLDER: the man pages and the shells' completions, laid out as they lie under share/.
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/output_file.h"
#include "pages.h"
#include "support/strings.h"

namespace {

/// Null if the command's program is not there.
std::optional<ckpt::HelpPage> ask_for_help(const std::string& program, const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): this runs at build time, on the program that was just built
  std::FILE* pipe = ::popen((ckpt::shell_quote(program) + ' ' + command + " --help 2>&1").c_str(), "r");
  if (!pipe) throw ckpt::Error(program, "cannot run it");
  std::string text;
  for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe))
    text += static_cast<char>(letter);
  if (::pclose(pipe) == 0) return ckpt::help_page_from_json(text);
  if (ckpt::contains(text, "needs this program")) return std::nullopt;
  throw ckpt::Error(program, command + " --help failed: " + text);
}

void put(const std::filesystem::path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  ckpt::OutputFile file(path, true);
  file.write(0, text);
  file.commit();
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace ckpt;
  using namespace ckpt::manual;
  if (argc != 3) throw std::invalid_argument("usage: write_manual CKPT FOLDER");
  ::setenv(help_as_json_variable, "1", 1);
  const HelpPage program = ask_for_help(argv[1], "").value();
  std::vector<HelpPage> commands;
  for (const HelpEntry& command : program.entries()) {
    if (auto page = ask_for_help(argv[1], command.names.front())) commands.push_back(std::move(*page));
  }

  const std::filesystem::path folder = argv[2];
  put(folder / "man/man1/ckpt.1", man_page(program, commands));
  for (const HelpPage& page : commands)
    put(folder / "man/man1" / ("ckpt-" + page.command + ".1"), man_page(page, commands));
  put(folder / "bash-completion/completions/ckpt", bash_completion(program, commands));
  put(folder / "zsh/site-functions/_ckpt", zsh_completion(program, commands));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "write_manual: %s\n", error.what());
  return 1;
}
