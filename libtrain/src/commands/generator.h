#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/trained_models.h"
#include "search/translation_report.h"
#include "text/text_options.h"
#include "training/batch_options.h"

namespace ckpt::train {

/// The models of --path with their task, tokenizer and search: what `generate`, `interactive` and a
/// Translator share. Making one declares its options.
class Generator {
 public:
  explicit Generator(Options& options);

  /// Checks the flags, and opens the models.
  void load();

  const Task& task() const { return *task_; }
  const SearchOptions& search_options() const { return search_; }
  const TranslationReport& report() const { return *report_; }
  std::int64_t nbest() const { return reporting_.nbest; }
  bool takes_constraints() const { return constraints_.has_value(); }

  std::unique_ptr<BatchStream> open_subset(const std::string& name) const;
  /// Of the next few batches, in their order.
  std::vector<Generation> generate(BatchStream& batches) const;
  /// One for each line of raw text, in their order. Lines are numbered on from those of the last call.
  std::vector<Generation> generate(std::span<const std::string> lines);

 private:
  void check_flags() const;
  std::optional<kernels::WeightType> packing_for(const Runtime& runtime) const;
  bool runs_on_cpu() const { return ensemble_.front()->device().is_cpu(); }
  std::vector<Generation> search_batch(Batch batch, std::vector<Phrases> constraints) const;
  /// Fills in the hypotheses.
  void fill(std::vector<Generation*> generations, Padding padding) const;
  void fill_batch(std::span<Generation*> members, Padding padding) const;
  /// A line's sample, and the constraints that follow it after tabs.
  Generation read_line(std::string_view line, std::int64_t id) const;
  Sample prompt_sample(Tokens prompt, std::int64_t id) const;
  /// Warns or throws if the model cannot take it.
  bool fits(const Sample& sample) const;

  Options& options_;
  TrainedModels checkpoints_{options_, TrainedModels::Count::ensemble};
  OptionGroup in_{options_, "", "Input and output"};
  TextOptions text_{in_.under("Tokenizing")};
  ReportOptions reporting_{in_};
  SearchOptions search_ = configure_search(in_.under("Search"));
  std::optional<std::string> constraints_ = search_.in.text_or(
      "constraints", "ordered",
      "phrases that follow a line after tabs must be in its translation: ordered (implied), or unordered");
  TaskFactory open_task_ = configure_task(options_);
  BatchOptions batching_{{options_, "dataset", "Batches"}};
  RuntimeOptions runtime_options_{{options_, "common", "Precision and device"}};
  std::string quantization_ = runtime_options_.in.stored_in("").choice(
      "quantize", "", {"int8"}, "on a CPU, multiply by the projections in 8-bit integers");

  std::unique_ptr<Task> task_;
  TextCodec source_text_;
  TextCodec target_text_;
  std::vector<std::unique_ptr<Model>> models_;
  std::vector<const Model*> ensemble_;
  std::optional<TranslationReport> report_;
  std::int64_t next_id_ = 0;
};

}  // namespace ckpt::train
