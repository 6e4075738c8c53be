#include <unistd.h>

#include <map>
#include <utility>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "commands/trained_models.h"
#include "io/output_file.h"
#include "io/text_file.h"
#include "report/messages.h"
#include "report/progress_bar.h"
#include "search/search.h"
#include "search/translation_report.h"
#include "tasks/data_folders.h"
#include "text/text_options.h"
#include "training/batch_options.h"

namespace ckpt::train {
namespace {

void declare_generation_leftovers(Options& options) {
  declare_model_leftovers(options);
  const OptionGroup in(options, "", "");
  in.without_effect({"log-format", "log-interval"}, Arity::one);
  in.without_effect({"no-early-stop", "no-beamable-mm"}, Arity::none);
  in.unsupported({"score-reference", "match-source-len", "retain-dropout", "print-step", "print-alignment",
                  "replace-unk", "constraints"},
                 false);
  in.unsupported({"diverse-beam-groups", "diversity-rate"}, -1);
  in.unsupported({"lm-path"}, {});
}

class Generate : public Command {
 public:
  explicit Generate(Options& options) : options_(options) { declare_generation_leftovers(options); }

  int run() override {
    check_flags();
    const Runtime runtime = start_runtime(runtime_options_);
    task_ = open_task_(input_ ? optional_data_folders(options_) : data_folders(options_));
    if (task_->goal() != Goal::translation)
      throw Error(
          "generate needs a translation task; use `ckpt eval-lm` for a language model, and `ckpt predict` "
          "for labels");
    source_text_ = text_.source(*task_);
    const auto models = checkpoints_.load(*task_, runtime);
    for (const auto& model : models) ensemble_.push_back(model.get());
    report_.emplace(*task_, reporting_, source_text_.tokenizer(), text_.target(*task_).tokenizer());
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
    if (const auto score = report_->score())
      write(fmt::format("Generate {} with beam={}: {}\n", subset_, search_.beam, *score));
    if (results_) results_->commit();
    return 0;
  }

 private:
  void check_flags() const {
    search_.check();
    if (reporting_.nbest > search_.beam) throw Error("--nbest cannot exceed --beam");
    if (input_ && search_.reference_prefix > 0)
      throw Error("--prefix-size needs references, which --input lacks");
    options_.report_idle(input_.has_value(), "with --input", {"gen-subset", "scoring", "sacrebleu"});
    options_.report_idle(!input_, "without --input", {"buffer-size"});
  }

  void translate_subset() {
    const auto batches = open(task_->load({subset_, Purpose::generation}));
    const bool shows_bar = !hides_bar_ && isatty(STDERR_FILENO);
    ProgressBar bar(subset_, 0, batches->size());
    while (!batches->done()) {
      for (const auto& entry : translate(batches->next())) write(entry.second);
      if (shows_bar) bar.show(batches->position(), "");
    }
  }

  /// Sorts a buffer of lines into batches, and prints them in their own order.
  void translate_input() {
    const std::int64_t capacity = buffer_size_.value_or(*input_ == "-" && isatty(STDIN_FILENO) ? 1 : 2000);
    std::vector<Tokens> buffer;
    std::int64_t first_id = 0;
    const auto flush = [&] {
      std::map<std::int64_t, std::string> lines;
      for (const auto batches = open(task_->wrap_input(buffer, first_id)); !batches->done();)
        for (auto& entry : translate(batches->next())) lines.insert(std::move(entry));
      for (const auto& entry : lines) write(entry.second);
      first_id += std::ssize(std::exchange(buffer, {}));
    };
    read_lines(*input_, [&](std::string_view line, std::int64_t) {
      buffer.push_back(blaming(*input_, [&] { return source_text_.encode(line); }));
      if (std::ssize(buffer) >= capacity) flush();
    });
    if (!buffer.empty()) flush();
    if (first_id == 0) throw Error(*input_, "it has no sentences");
  }

  std::unique_ptr<BatchStream> open(Split split) const {
    return open_batches(std::move(split), batching_.evaluation_pass(runtime_options_.seed));
  }

  /// Each sample's id, and its lines of output.
  std::vector<std::pair<std::int64_t, std::string>> translate(const Batch& batch) {
    const auto translations = search(ensemble_, batch, search_, task_->max_size().target);
    std::vector<std::pair<std::int64_t, std::string>> lines;
    for (const Sample& sample : batch.samples) {
      const std::vector<Hypothesis>& hypotheses = translations[lines.size()];
      lines.emplace_back(sample.id, report_->add(sample, hypotheses));
      tokens_ += std::ssize(hypotheses.front().tokens);
      ++sentences_;
    }
    return lines;
  }

  void write(std::string_view text) {
    if (!results_) return print_output(text);
    results_->write(std::exchange(results_bytes_, results_bytes_ + text.size()), text);
  }

  Options& options_;
  TrainedModels checkpoints_{options_, TrainedModels::Count::ensemble};
  OptionGroup in_{options_, "", "Input and output"};
  std::string subset_ = in_.text("gen-subset", "test", "the split to translate");
  std::optional<std::string> input_ = in_.text("input", "translate this text instead; - for standard input");
  std::optional<std::int64_t> buffer_size_ = in_.integer(
      "buffer-size", "lines of --input to read ahead (default: 2000, or 1 on a terminal)", at_least(1));
  std::optional<std::string> results_folder_ =
      in_.text("results-path", "write generate-SPLIT.txt into this folder");
  bool hides_bar_ = in_.flag("no-progress-bar", "show no progress bar");
  ReportOptions reporting_{in_};
  TextOptions text_{in_.under("Tokenizing")};
  SearchOptions search_{in_.under("Search")};
  TaskFactory open_task_ = configure_task(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};

  std::unique_ptr<Task> task_;
  TextCodec source_text_;
  std::vector<const Model*> ensemble_;
  std::optional<TranslationReport> report_;
  std::optional<OutputFile> results_;
  std::uint64_t results_bytes_ = 0;
  std::int64_t sentences_ = 0;
  std::int64_t tokens_ = 0;
};

}  // namespace

std::unique_ptr<Command> configure_generate(Options& options) { return std::make_unique<Generate>(options); }

}  // namespace ckpt::train
