// write_manual CKPT FOLDER: the man pages and the shells' completions, laid out as they lie under share/.
#include <cstdio>

#include "help_page.h"
#include "io/output_file.h"

namespace {

void put(const std::filesystem::path& path, std::string_view text) {
  std::filesystem::create_directories(path.parent_path());
  ckpt::OutputFile file(path, true);
  file.write(0, text);
  file.commit();
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace ckpt::manual;
  if (argc != 3) throw std::invalid_argument("usage: write_manual CKPT FOLDER");
  const HelpPage program = ask_for_help(argv[1], "").value();
  std::vector<HelpPage> commands;
  for (const Entry& command : program.entries()) {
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
