#include <unistd.h>

#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "commands/generator.h"
#include "host/messages.h"
#include "io/output_file.h"
#include "io/text_file.h"
#include "report/progress_bar.h"

namespace ckpt::train {
namespace {

class Generate : public Command {
 public:
  explicit Generate(Options& options) : options_(options) {}

  int run() override {
    check_flags();
    generator_.load();
    if (generator_.task().goal() != Goal::translation)
      throw Error("generate needs a translation task",
                  Hint("`ckpt interactive` lets a language model write, and `ckpt eval-lm` scores it"));
    if (results_folder_) {
      std::filesystem::create_directories(*results_folder_);
      results_.emplace(std::filesystem::path(*results_folder_) /
                           fmt::format("generate-{}.txt", input_ ? "input" : subset_),
                       true);
    }

    const Stopwatch stopwatch;
    input_ ? translate_input() : translate_subset();
    const double seconds = stopwatch.seconds();
    note("translated {} ({}) in {:.1f} s: {:.0f} tokens a second", format_count(sentences_, "sentence"),
         format_count(tokens_, "token"), seconds, static_cast<double>(tokens_) / seconds);
    if (bleu_)
      write(fmt::format("Generate {} with beam={}: {}\n", subset_, generator_.search_options().beam,
                        bleu_->summary()));
    if (results_) results_->commit();
    return 0;
  }

 private:
  void check_flags() const {
    if (!input_ && options_.operands().empty())
      throw Error("name the data folder that preprocess wrote, or give --input");
    if (!input_ && generator_.takes_constraints())
      throw Error("--constraints needs lines of text", Hint("give --input, or use `ckpt interactive`"));
    options_.report_idle(input_.has_value(), "with --input", {"gen-subset", "scoring", "sacrebleu"});
    options_.report_idle(!input_, "without --input", {"buffer-size"});
  }

  void translate_subset() {
    const auto batches = generator_.open_subset(subset_);
    const bool shows_bar = !hides_bar_ && isatty(STDERR_FILENO);
    ProgressBar bar(subset_, 0, batches->size());
    while (!batches->done()) {
      report(generator_.generate(*batches));
      if (shows_bar) bar.show(batches->position(), "");
    }
  }

  void translate_input() {
    const std::int64_t capacity = buffer_size_.value_or(*input_ == "-" && isatty(STDIN_FILENO) ? 1 : 2000);
    std::vector<std::string> buffer;
    bool is_empty = true;
    read_lines(*input_, [&](std::string_view line, std::int64_t) {
      is_empty = false;
      buffer.emplace_back(line);
      if (std::ssize(buffer) >= capacity) report(generator_.generate(std::exchange(buffer, {})));
    });
    if (is_empty) throw Error(*input_, "it has no sentences");
    report(generator_.generate(buffer));
  }

  void report(const std::vector<Generation>& generations) {
    const auto flavour = uses_sacrebleu_ ? Bleu::Flavour::sacrebleu : Bleu::Flavour::fairseq;
    for (const Generation& generation : generations) {
      if (generation.hypotheses.empty()) continue;
      if (!is_quiet_) write(generator_.report().generate_lines(generation));
      if (!generation.sample.target.empty())
        generator_.report().score(generation, bleu_ ? *bleu_ : bleu_.emplace(flavour), flavour);
      tokens_ += std::ssize(generation.hypotheses.front().tokens);
      ++sentences_;
    }
  }

  void write(std::string_view text) {
    if (!results_) return print_output(text);
    results_->write(std::exchange(results_bytes_, results_bytes_ + text.size()), text);
  }

  Options& options_;
  OptionGroup in_{options_, "", "Input and output"};
  std::string subset_ = in_.text("gen-subset", "test", "the split to translate");
  std::optional<std::string> input_ = in_.text("input", "translate this text instead; - for standard input");
  std::optional<std::int64_t> buffer_size_ = in_.integer(
      "buffer-size", "lines of --input to read ahead (default: 2000, or 1 on a terminal)", at_least(1));
  std::optional<std::string> results_folder_ =
      in_.text("results-path", "write generate-SPLIT.txt into this folder");
  bool hides_bar_ = in_.flag("no-progress-bar", "show no progress bar");
  bool is_quiet_ = in_.flag("quiet", "print only the final score");
  std::string scoring_ =
      in_.choice("scoring", "bleu", {"bleu", "sacrebleu"}, "BLEU on tokens, or on detokenised text");
  bool uses_sacrebleu_ = in_.flag("sacrebleu", "--scoring sacrebleu") || scoring_ == "sacrebleu";
  Generator generator_{options_};

  /// Once a sample has had a reference.
  std::optional<Bleu> bleu_;
  std::optional<OutputFile> results_;
  std::uint64_t results_bytes_ = 0;
  std::int64_t sentences_ = 0;
  std::int64_t tokens_ = 0;
};

}  // namespace

std::unique_ptr<Command> configure_generate(Options& options) { return std::make_unique<Generate>(options); }

}  // namespace ckpt::train
