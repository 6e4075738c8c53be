#include "ckpt/text.h"
#include "pages.h"
#include "support/strings.h"

namespace ckpt::manual {
namespace {

std::string all_names(const HelpPage& page) {
  std::vector<std::string> names = {"--help"};
  for (const HelpEntry& entry : page.entries())
    names.insert(names.end(), entry.names.begin(), entry.names.end());
  return join(names, " ");
}

std::string zsh_specification(const std::string& name, const HelpEntry& flag) {
  std::string text = '*' + name + '[';
  for (const char letter : flag.help)
    text.append(contains("[]:\\", {&letter, 1}) ? "\\" : "").append(1, letter);
  text += ']';
  if (flag.argument.empty()) return shell_quote(text);
  const std::string values = flag.choices.empty() ? "_files" : '(' + join(flag.choices, " ") + ')';
  return shell_quote(text + (flag.argument.starts_with('[') ? "::" : ":") + "value:" + values);
}

}  // namespace

std::string bash_completion(const HelpPage& program, const std::vector<HelpPage>& commands) {
  std::string out =
      "_ckpt() {\n  local word=${COMP_WORDS[COMP_CWORD]} choices=\n  case \"$COMP_CWORD ${COMP_WORDS[1]} "
      "${COMP_WORDS[COMP_CWORD - 1]}\" in\n";
  out += "    '1 '*) choices=" + shell_quote(all_names(program) + " --version") + " ;;\n";
  for (const HelpPage& page : commands) {
    for (const HelpEntry& flag : page.entries()) {
      if (flag.choices.empty()) continue;
      for (const std::string& name : flag.names)
        out += "    *' " + page.command + ' ' + name + "') choices=" + shell_quote(join(flag.choices, " ")) +
               " ;;\n";
    }
    out += "    *' " + page.command + " '*) [[ $word != -* ]] || choices=" + shell_quote(all_names(page)) +
           " ;;\n";
  }
  return out +
         "  esac\n  mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}\ncomplete -o default "
         "-F _ckpt ckpt\n";
}

std::string zsh_completion(const HelpPage& program, const std::vector<HelpPage>& commands) {
  std::string out = "#compdef ckpt\n\nif ((CURRENT == 2)); then\n  local -a subcommands=(\n";
  for (const HelpEntry& command : program.entries())
    out += "    " + shell_quote(command.names.front() + ':' + command.help) + '\n';
  out +=
      "  )\n  _describe command subcommands\n  return\nfi\nshift words\n((CURRENT--))\ncase $words[1] in\n";
  for (const HelpPage& page : commands) {
    out += "  " + page.command + ") _arguments \\\n";
    for (const HelpEntry& flag : page.entries()) {
      for (const std::string& name : flag.names) out += "    " + zsh_specification(name, flag) + " \\\n";
    }
    out += "    '--help[List the flags]' '*:file:_files' ;;\n";
  }
  return out + "esac\n";
}

}  // namespace ckpt::manual
