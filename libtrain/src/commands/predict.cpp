#include <fmt/ranges.h>

#include <map>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "commands/command.h"
#include "commands/trained_models.h"
#include "criteria/labels.h"
#include "host/messages.h"
#include "io/output_file.h"
#include "io/text_file.h"
#include "support/strings.h"
#include "tasks/data_folders.h"
#include "text/text_options.h"
#include "training/batch_options.h"

namespace ckpt::train {
namespace {

/// A reader of tables would take a quote at the start of a cell for the opening of one that is quoted.
std::string quoted_if_needed(const std::string& cell) {
  return cell.starts_with('"') ? '"' + replace_all(cell, "\"", "\"\"") + '"' : cell;
}

/// A spreadsheet would take a cell that starts with one of these for a formula.
std::string as_cell(std::string_view name) {
  const bool is_number = name.find_first_not_of("+-.0123456789") == std::string_view::npos;
  return quoted_if_needed((!is_number && name.find_first_of("=+-@") == 0 ? "'" : "") + printable(name));
}

class Predict : public Command {
 public:
  explicit Predict(Options& options) : options_(options) { declare_model_leftovers(options); }

  int run() override {
    options_.report_idle(input_.has_value(), "with --input", {"gen-subset"});
    text_.report_idle(!input_, "without --input");
    options_.report_idle(!output_, "without --output", {"force"});
    const Runtime runtime = start_runtime(runtime_options_);
    const std::unique_ptr<Task> task =
        open_task_(input_ ? optional_data_folders(options_) : data_folders(options_));
    labels_ = task->labels();
    if (labels_.count == 0)
      throw Error("predict needs a model that was finetuned for sentence_prediction or sentence_ranking");
    std::optional<OutputFile> file;
    if (output_) file.emplace(*output_, overwrites_);
    const auto models = checkpoints_.load(*task, runtime);

    const auto batches = open_batches(input_ ? read_input(*task) : task->load({subset_, Purpose::generation}),
                                      batching_.evaluation_pass(runtime.seed));
    while (!batches->done()) predict(*models.front(), batches->next());

    std::string table = header();
    for (const auto& row : rows_) table += row.second;
    if (file) {
      file->write(0, table);
      file->commit();
    } else {
      print_output(table);
    }
    if (has_truth_ && !labels_.is_regression)
      note("{} of {} are right: {:.2f}%", format_count(right_), format_count(rows_.size(), "prediction"),
           100.0 * static_cast<double>(right_) / static_cast<double>(rows_.size()));
    return 0;
  }

 private:
  Split read_input(const Task& task) const {
    const TextCodec codec = text_.source(task);
    std::vector<Tokens> sentences;
    read_lines(*input_, [&](std::string_view line, std::int64_t) {
      sentences.push_back(blaming(*input_, [&] { return codec.encode(line); }));
    });
    if (sentences.empty()) throw Error(*input_, "it has no sentences");
    return task.wrap_input(sentences, 0);
  }

  std::string name_of(std::int64_t label) const { return as_cell(labels_.names.at(label)); }

  std::string header() const {
    std::string line = labels_.is_regression ? "id\tprediction" : "id\tprediction\tprobability";
    if (has_truth_) line += "\tlabel";
    for (std::int64_t label = 0; shows_logits_ && label < labels_.count; ++label)
      line +=
          "\tlogit_" + (labels_.is_regression ? std::to_string(label) : printable(labels_.names.at(label)));
    return line + '\n';
  }

  void predict(const Model& model, const Batch& batch) {
    const at::NoGradGuard no_gradients;
    const at::Tensor scores = label_scores(model, batch, Mode::evaluation).cpu().contiguous();
    if (!scores.isfinite().all().item<bool>())
      throw Error("a prediction is not finite; the weights may hold NaN, or overflow in half precision");
    const at::Tensor confidences = scores.softmax(1).amax(1);
    for (std::int64_t index = 0; index < scores.size(0); ++index) {
      const std::span own(scores[index].const_data_ptr<float>(), scores.size(1));
      const Sample& sample = batch.samples[index];
      has_truth_ = !sample.label.empty();
      std::string row =
          fmt::format("{}\t{}", sample.id,
                      labels_.is_regression ? describe_values(own, sample)
                                            : describe_choice(own, confidences[index].item<float>(), sample));
      if (shows_logits_) row += fmt::format("\t{}", fmt::join(own, "\t"));
      rows_[sample.id] = row + '\n';
    }
  }

  std::string describe_values(std::span<const float> values, const Sample& sample) const {
    return fmt::format("{}{}{}", fmt::join(values, " "), has_truth_ ? "\t" : "",
                       fmt::join(sample.label, " "));
  }

  std::string describe_choice(std::span<const float> logits, float confidence, const Sample& sample) {
    const std::int64_t best = std::ranges::max_element(logits) - logits.begin();
    std::string text = fmt::format("{}\t{:.4f}", name_of(best), confidence);
    if (!has_truth_) return text;
    const auto truth = static_cast<std::int64_t>(sample.label.front());
    right_ += best == truth;
    return text + '\t' + name_of(truth);
  }

  Options& options_;
  TrainedModels checkpoints_{options_};
  OptionGroup in_{options_, "", "Input and output"};
  std::string subset_ = in_.text("gen-subset", "test", "the split to predict");
  std::optional<std::string> input_ =
      in_.text("input", "classify each line of this text instead; - for standard input");
  std::optional<std::string> output_ = in_.text("output|o", "write the table to this file");
  bool overwrites_ = in_.flag("force", "replace that file if it exists");
  bool shows_logits_ = in_.flag("logits", "add a column for each class or choice");
  TextOptions text_{in_.under("Tokenizing")};
  TaskFactory open_task_ = configure_task(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};

  Labels labels_;
  /// By id, since batches come in another order.
  std::map<std::int64_t, std::string> rows_;
  bool has_truth_ = false;
  std::int64_t right_ = 0;
};

}  // namespace

std::unique_ptr<Command> configure_predict(Options& options) { return std::make_unique<Predict>(options); }

}  // namespace ckpt::train
