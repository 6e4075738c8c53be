#include "command_line.h"

#include <fmt/ranges.h>

#include "commands.h"
#include "help.h"
#include "terminal.h"

namespace ckpt::cli {

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "ckpt " CKPT_VERSION);
  app_.require_subcommand(0, 1);
  app_.formatter_fn(
      [](const CLI::App* app, const std::string&, CLI::AppFormatMode) { return help_of(*app); });
  app_.option_defaults()->group(own_flags);
  add_inspect_and_config(*this);
  add_diff(*this);
  add_verify(*this);
  add_size_commands(*this);
  add_quantize(*this);
  add_average(*this);
  add_merge(*this);
  add_edit_and_recover(*this);
  add_pack_and_unpack(*this);
  add_du_and_clean(*this);
}

CLI::App& CommandLine::add_command(const char* heading, const char* name, const char* description,
                                   Action action, Operands operands) {
  CLI::App& app = *app_.add_subcommand(name, description);
  app.group(heading);
  app.preparse_callback([this, action = std::move(action)](std::size_t) { action_ = action; });
  app.add_option("FILE", inputs_)
      ->required()
      ->expected(operands.least, operands.most)
      ->option_text(operands.text);
  app.add_flag("--json", invocation.json, "Report as JSON")->group("Report");
  return app;
}

bool CommandLine::parse(int argc, char** argv) {
  const std::string first = argc > 1 ? argv[1] : "--help";
  if (!first.starts_with('-') &&
      app_.get_subcommands([&](CLI::App* app) { return app->check_name(first); }).empty()) {
    throw Error("'" + first +
                "' is no command; to look into a file run `ckpt inspect FILE`, or see `ckpt --help`");
  }
  try {
    app_.parse(argc, argv);
    if (app_.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& request) {
    app_.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    const Hint help{"see `ckpt " + (first.starts_with('-') ? "" : first + " ") + "--help`"};
    // An unknown flag's value is taken for a file, and CLI11 would complain of that instead.
    for (const std::string& word : app_.remaining(true)) {
      if (word.starts_with('-') && word != "--")
        throw Error("there is no flag " + word.substr(0, word.find('=')), help);
    }
    throw Error(error.what(), help);
  }
  invocation.inputs.assign(inputs_.begin(), inputs_.end());
  return true;
}

int CommandLine::run(int argc, char** argv) {
  if (!parse(argc, argv)) return 0;
  try {
    return action_(invocation);
  } catch (const std::bad_alloc&) {
    throw Error(invocation.inputs.front(), "out of memory for its names and settings; nothing was changed");
  }
}

int run(int argc, char** argv) { return CommandLine().run(argc, argv); }

CLI::Option* one_of(const std::vector<std::string>& choices, CLI::Option* option) {
  return option->check(CLI::IsMember(choices))->option_text(fmt::to_string(fmt::join(choices, "|")));
}

CLI::Option* add_list(CLI::App& app, const char* flag, std::vector<std::string>& values, const char* type,
                      const char* help) {
  return app.add_option(flag, values, help)->option_text(type)->allow_extra_args(false);
}

CLI::Option* add_path(CLI::App& app, const char* flag, std::filesystem::path& path, const char* type,
                      const char* help) {
  return app
      .add_option_function<std::string>(
          flag, [&path](const std::string& given) { path = given; }, help)
      ->option_text(type);
}

Checkpoint open_input(const Invocation& invocation, std::size_t index) {
  Checkpoint checkpoint = open_checkpoint(invocation.inputs.at(index), invocation.read);
  const std::string name = checkpoint.source.path.string();
  for (const std::string& warning : checkpoint.source.warnings)
    print_warning(invocation.inputs.size() == 1 || warning.starts_with(name) ? warning
                                                                             : name + ": " + warning);
  // Freeing 100,000 tensors one by one would take a tenth of the time, just before the process ends.
  static auto* const kept = new std::vector<Checkpoint>();
  kept->push_back(checkpoint);
  return checkpoint;
}

}  // namespace ckpt::cli
