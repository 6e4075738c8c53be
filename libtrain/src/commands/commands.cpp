#include "train/commands.h"

#include <array>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "commands/invocation.h"
#include "host/messages.h"

namespace ckpt::train {
namespace {

struct Entry {
  CommandSummary summary;
  std::string_view usage;
  std::unique_ptr<Command> (*configure)(Options&);
  /// What the names of the tasks that it takes start with. None for all.
  std::array<std::string_view, 3> tasks;
};

constexpr std::array entries{
    Entry{{"preprocess", "Build dictionaries and binarise text"},
          "-s LANG -t LANG --trainpref PREFIX",
          configure_preprocess},
    Entry{
        {"train", "Train or finetune a model"}, "DATA[:DATA...] --arch NAME --max-tokens N", configure_train},
    Entry{{"hydra-train", "Train with settings from YAML files and overrides"},
          "[--config-dir FOLDER --config-name NAME] [GROUP.KEY=VALUE...]",
          configure_hydra_train},
    Entry{{"validate", "Report a checkpoint's loss"}, "DATA --path CHECKPOINT", configure_validate},
    Entry{{"generate", "Translate with a checkpoint or an ensemble"},
          "DATA --path CHECKPOINT[:CHECKPOINT...]",
          configure_generate,
          {"translation", "multilingual"}},
    Entry{{"interactive", "Translate lines of raw text, or let a language model go on with them"},
          "[DATA] --path CHECKPOINT[:CHECKPOINT...]",
          configure_interactive,
          {"translation", "multilingual", "language_modeling"}},
    Entry{{"score", "Report the BLEU of translations"}, "--sys FILE --ref FILE", configure_score},
    Entry{{"eval-lm", "Report a language model's perplexity"},
          "DATA --path CHECKPOINT",
          configure_eval_lm,
          {"language_modeling"}},
    Entry{{"predict", "Write the labels that a classifier or a ranker predicts"},
          "DATA --path CHECKPOINT",
          configure_predict,
          {"sentence_"}},
};

const Entry& find_entry(std::string_view name) {
  std::vector<std::string> names;
  for (const Entry& entry : entries) {
    if (entry.summary.name == name) return entry;
    names.emplace_back(entry.summary.name);
  }
  const auto suggestion = nearest(name, names);
  throw Error(fmt::format("unknown command '{}'; {}", printable(name),
                          suggestion ? "did you mean " + *suggestion + "?" : "--help lists the commands"));
}

std::string help_of(const Entry& entry, std::vector<Declaration> options) {
  std::erase_if(options, [&](const Declaration& option) {
    const auto is_taken = [&](std::string_view task) {
      return !task.empty() && option.heading.starts_with(fmt::format("--task {}", task));
    };
    return option.heading.starts_with("--task ") && !entry.tasks.front().empty() &&
           std::ranges::none_of(entry.tasks, is_taken);
  });
  HelpPage page{std::string(entry.summary.name), std::string(entry.summary.purpose),
                std::string(entry.usage)};
  describe_flags(options, page);
  return render(page);
}

/// Hydra has flags of several letters after one dash.
std::vector<std::string> respelled(std::span<const std::string> arguments) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> spellings{
      {{"-cd", "--config-dir"},
       {"-config-dir", "--config-dir"},
       {"-cp", "--config-path"},
       {"-cn", "--config-name"}}};
  std::vector<std::string> result(arguments.begin(), arguments.end());
  for (std::string& argument : result)
    for (const auto& [brief, full] : spellings)
      if (argument.substr(0, argument.find('=')) == brief) argument.replace(0, brief.size(), full);
  return result;
}

int run(const Entry& entry, std::span<const std::string> arguments) {
  Options catalogue = Options::catalogue();
  entry.configure(catalogue);
  if (std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") > 0) {
    print_output(help_of(entry, catalogue.declarations()));
    return 0;
  }

  // Before all else, since a plug-in brings flags and tasks that would be taken for typing mistakes.
  if (std::ranges::any_of(arguments,
                          [](const std::string& argument) { return argument.starts_with("--user-dir"); }))
    throw Error("--user-dir: Python plug-ins cannot be loaded");
  Options options(CommandLine(respelled(arguments), catalogue.declarations()));
  const std::unique_ptr<Command> command = entry.configure(options);
  options.finish(catalogue);
  return command->run();
}

}  // namespace

std::vector<CommandSummary> list_commands() {
  std::vector<CommandSummary> summaries;
  summaries.reserve(entries.size());
  for (const Entry& entry : entries) summaries.push_back(entry.summary);
  return summaries;
}

int run_command(std::string_view name, std::span<const std::string> arguments, Host& host) {
  return serve(host, [&] { return run(find_entry(name), arguments); });
}

int run_command(std::string_view name, std::span<const std::string> arguments) {
  Console console;
  return run_command(name, arguments, console);
}

}  // namespace ckpt::train
