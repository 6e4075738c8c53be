#include "ckpt/surgery.h"
#include "commands.h"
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

struct EditFlags {
  EditOptions options;
  std::vector<std::string> renames;
  std::vector<std::string> settings;
};

void add_edit(CommandLine& line) {
  const auto flags = std::make_shared<EditFlags>();
  CLI::App& app =
      add_writer(line, "edit", "Rename, drop or extract tensors, change settings or the vocabulary",
                 [flags](const Invocation& invocation, Written&) {
                   EditOptions& options = flags->options;
                   for (const std::string& rule : flags->renames)
                     options.renames.push_back(split_assignment("--rename", rule));
                   for (const std::string& rule : flags->settings)
                     options.settings.push_back(split_assignment("--set", rule));
                   return edit(open_draft(invocation), options, job_progress());
                 });
  EditOptions& edit = flags->options;
  add_list(app, "--extract", edit.extract, "GLOB", "Write a state dict of only the matching weights");
  add_list(app, "--drop", edit.drop, "GLOB", "Remove the matching tensors, subtrees or files");
  add_list(app, "--strip-prefix", edit.strip_prefixes, "PREFIX",
           "Remove it from weight names, however it is stacked");
  add_list(app, "--rename", flags->renames, "REGEX=NEW",
           "Replace a pattern in weight names; \\1 or $1 is its first group");
  app.add_option("--add-prefix", edit.add_prefix, "Put it before every weight name")->option_text("PREFIX");
  add_list(app, "--set", flags->settings, "KEY=VALUE",
           "Set a setting, by its name or path, to a Python literal");
  CLI::Option* old_dictionary =
      add_path(app, "--old-dict", edit.old_dictionary, "FILE", "The dictionary that it was trained with");
  add_path(app, "--new-dict", edit.new_dictionary, "FILE", "Trim or extend the vocabulary to this dictionary")
      ->needs(old_dictionary);
  old_dictionary->needs("--new-dict");
  add_list(app, "--vocab-weight", edit.vocabulary_weights, "GLOB",
           "The weights whose rows follow the dictionary (default: by name)")
      ->needs(old_dictionary);
}

Rewrite recover_input(const Invocation& invocation, Written& written) {
  Recovery recovery = recover_checkpoint(invocation.inputs.front(), job_progress());
  written.lost = std::move(recovery.lost);
  return std::move(recovery.rewrite);
}

}  // namespace

void add_edit_and_recover(CommandLine& line) {
  add_edit(line);
  add_writer(line, "recover", "Save every whole tensor of a file that is damaged or cut short", recover_input,
             {.ignore_checksums = false});
}

}  // namespace ckpt::cli
