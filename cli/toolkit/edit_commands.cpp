#include <charconv>
#include <sstream>

#include "ckpt/fit.h"
#include "commands.h"
#include "converters/edit.h"
#include "converters/recover.h"
#include "writing.h"

namespace ckpt::cli {
namespace {

/// The `=` that ends a pattern: not that of a lookahead, nor one that is escaped or in brackets.
std::size_t end_of_pattern(const std::string& text) {
  int depth = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    in_brackets = in_brackets ? text[at] != ']' : text[at] == '[';
    if (in_brackets) continue;
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (text[at] == '=' && depth == 0) return at;
  }
  return text.rfind('=');  // the pattern is malformed, and compiling it will say how
}

std::pair<std::string, std::string> split_assignment(const std::string& flag, const std::string& text) {
  const std::size_t equals = flag == "--rename" ? end_of_pattern(text) : text.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw Error(flag + " " + text + " lacks the form LEFT=RIGHT");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

/// `0,2,4`, `0-5,11` or `decoder=0,5`.
LayerChoice parse_layers(const std::string& text) {
  const auto malformed = [&] {
    return Error("--keep-layers " + text + " is no list of layers",
                 Hint{"write 0,2,4 or 0-5 or decoder=0,5"});
  };
  const auto number = [&](std::string_view digits) {
    while (digits.starts_with(' ')) digits.remove_prefix(1);
    std::uint16_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size()) throw malformed();
    return value;
  };
  const std::size_t equals = text.rfind('=');
  LayerChoice choice{equals == text.npos ? "" : text.substr(0, equals)};
  std::istringstream list(text.substr(equals + 1));
  for (std::string item; std::getline(list, item, ',');) {
    const std::int64_t first = number(item.substr(0, item.find('-')));
    const std::int64_t last = number(item.substr(item.find('-') + 1));
    if (last < first) throw malformed();
    for (std::int64_t layer = first; layer <= last; ++layer) choice.layers.push_back(layer);
  }
  return choice;
}

struct EditFlags {
  EditOptions options;
  std::vector<std::string> renames;
  std::vector<std::string> settings;
  std::vector<std::string> layers;
};

void add_edit(CommandLine& line) {
  const auto flags = std::make_shared<EditFlags>();
  CLI::App& app = add_writer(
      line, "edit", "Rename, drop, extract or fold tensors; change layers, settings or the vocabulary",
      [flags](const Invocation& invocation, Written&) {
        EditOptions& options = flags->options;
        for (const std::string& rule : flags->renames)
          options.renames.push_back(split_assignment("--rename", rule));
        for (const std::string& rule : flags->settings)
          options.settings.push_back(split_assignment("--set", rule));
        for (const std::string& list : flags->layers) options.keep_layers.push_back(parse_layers(list));
        return edit_checkpoint(open_draft(invocation), options, job_progress());
      });
  EditOptions& edit = flags->options;
  add_list(app, "--extract", edit.extract, "GLOB",
           "Write a state dict of only the matching weights, in fp32 where it has master copies");
  add_list(app, "--drop", edit.drop, "GLOB", "Remove the matching tensors, subtrees, settings or files");
  app.add_flag("--fold", edit.fold, "Bake pruning masks, weight norm and spectral norm into plain weights");
  add_list(app, "--keep-layers", flags->layers, "[STACK=]LIST",
           "Keep and renumber these layers, such as 0,2,4 or decoder=0-2");
  add_list(app, "--strip-prefix", edit.strip_prefixes, "PREFIX",
           "Remove it from weight names, however it is stacked");
  add_list(app, "--rename", flags->renames, "REGEX=NEW",
           "Replace a pattern in weight names; \\1 or $1 is its first group");
  app.add_option("--add-prefix", edit.add_prefix, "Put it before every weight name")->option_text("PREFIX");
  add_list(app, "--set", flags->settings, "KEY=VALUE",
           "Set a setting, by its name or path, to a Python literal");
  CLI::Option* wanted =
      add_path(app, "--new-dict", edit.new_dictionary, "FILE",
               "Change the vocabulary to that of a dictionary, a list of tokens or a tokenizer");
  add_path(app, "--old-dict", edit.old_dictionary, "FILE",
           "The vocabulary that it was trained with (default: its own)")
      ->needs(wanted);
  add_list(app, "--vocab-weight", edit.vocabulary_weights, "GLOB",
           "The weights whose rows follow the vocabulary (default: by name and size)")
      ->needs(wanted);
}

void add_fit(CommandLine& line) {
  struct Flags {
    std::filesystem::path target;
    FitOptions options;
    std::vector<std::string> renames;
  };
  const auto flags = std::make_shared<Flags>();
  const auto transform = [flags](const Invocation& invocation, Written& written) {
    for (const std::string& rule : flags->renames)
      flags->options.renames.push_back(split_assignment("--rename", rule));
    const Checkpoint source = open_checkpoint(invocation.inputs.front(), invocation.read);
    const Checkpoint target = open_checkpoint(flags->target, invocation.read);
    if (!invocation.output.empty()) check_destination(target.source, invocation.output, invocation.save);
    const Rewrite merged =
        invocation.adapter.empty() ? Rewrite{source} : with_adapter(begin_rewrite(source), invocation);
    written.fitting = fit(merged.checkpoint, target, flags->options, job_progress());
    Rewrite& fitted = written.fitting->rewrite;
    if (!merged.notes.empty()) fitted.notes.insert(fitted.notes.begin(), merged.notes.front());
    return std::move(fitted);
  };
  CLI::App& app =
      add_writer(line, "fit", "Write its weights under the names, shapes and dtypes of another model",
                 transform, {.operands = {"SOURCE"}, .in_place = false, .format_flag = "--format"});
  add_path(app, "--to", flags->target, "TARGET", "Any checkpoint of the model that must load it")->required();
  add_list(app, "--rename", flags->renames, "REGEX=NEW", "Replace a pattern in the source's names first");
  add_list(app, "--resize", flags->options.resize, "GLOB",
           "Copy what the shapes have in common, and the rest from TARGET");
  add_list(app, "--transpose", flags->options.transpose, "GLOB", "Swap the last two dimensions");
  add_list(app, "--reinit", flags->options.reinit, "GLOB", "Keep TARGET's values");
  add_max_error(app, line.invocation.save);
}

Rewrite recover_input(const Invocation& invocation, Written& written) {
  Recovery recovery = recover_checkpoint(invocation.inputs.front(), job_progress());
  written.lost = std::move(recovery.lost);
  return std::move(recovery.rewrite);
}

}  // namespace

void add_edit_and_recover(CommandLine& line) {
  add_fit(line);
  add_edit(line);
  add_writer(line, "recover", "Save every whole tensor of a file that is damaged or cut short", recover_input,
             {.ignore_checksums = false, .adapter = false});
}

}  // namespace ckpt::cli
