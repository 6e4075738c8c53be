#include <unistd.h>

#include <utility>

#include "commands/command.h"
#include "commands/generator.h"
#include "host/messages.h"
#include "io/text_file.h"

namespace ckpt::train {
namespace {

class Interactive : public Command {
 public:
  explicit Interactive(Options& options) : options_(options) {
    in_.without_effect({"gen-subset", "scoring"}, Arity::one);
    in_.without_effect({"quiet", "sacrebleu", "no-progress-bar"}, Arity::none);
    in_.unsupported({"results-path"}, {}, "redirect standard output");
  }

  int run() override {
    options_.report_idle(is_plain_, "with --plain", {"print-alignment"});
    TextFile file(input_);
    generator_.load();
    if (input_ == "-" && isatty(STDIN_FILENO)) note("Type a sentence and press return; Ctrl-D ends.");
    // A block is what has arrived, so a program that waits for each answer gets it.
    while (const auto block = file.next_block()) {
      file.check_encoding(*block);
      std::vector<std::string> lines;
      for_each_line(block->text, [&](std::string_view line, bool) {
        lines.emplace_back(line);
        if (std::ssize(lines) >= buffer_size_) answer(std::exchange(lines, {}));
      });
      answer(lines);
    }
    return 0;
  }

 private:
  void answer(const std::vector<std::string>& lines) {
    auto line = lines.begin();
    for (const Generation& generation : generator_.generate(lines))
      print_output(is_plain_ ? plain_lines(generation, *line++)
                             : generator_.report().interactive_lines(generation));
  }

  /// A translation keeps in step with its input: --nbest lines for each, blank if that was blank or skipped.
  std::string plain_lines(const Generation& generation, std::string_view input) const {
    const bool translates = generator_.task().goal() == Goal::translation;
    std::vector<Translation> translations;
    if (!translates || input.find_first_not_of(" \t") != input.npos)
      translations = generator_.report().translations(generation);
    translations.resize(generator_.nbest());
    std::string text;
    for (Translation& translation : translations) {
      if (translates) std::ranges::replace(translation.text, '\n', ' ');
      text += translation.text + '\n';
    }
    return text;
  }

  Options& options_;
  OptionGroup in_{options_, "", "Input and output"};
  std::string input_ = in_.text("input", "-", "the lines to answer; - for standard input");
  std::int64_t buffer_size_ = in_.integer(
      "buffer-size", 2000, "the most lines to sort into batches; it never waits for them", at_least(0));
  bool is_plain_ = in_.flag("plain", "print only the text, without fairseq's S-, H-, D- and P- lines");
  Generator generator_{options_};
};

}  // namespace

std::unique_ptr<Command> configure_interactive(Options& options) {
  return std::make_unique<Interactive>(options);
}

}  // namespace ckpt::train
