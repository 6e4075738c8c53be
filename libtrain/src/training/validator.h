#pragma once

#include <memory>
#include <string>
#include <vector>

#include "criteria/criterion.h"
#include "distributed/group.h"
#include "options/search_options.h"
#include "report/log.h"
#include "text/bleu.h"
#include "text/post_process.h"
#include "tokenizers/tokenizer.h"
#include "training/batch_cutter.h"
#include "training/batch_options.h"

namespace ckpt::train {

struct BleuOptions {
  OptionGroup in;
  bool enabled = in.flag("eval-bleu", "also translate the validation data, and report sacreBLEU");
  SearchOptions search = search_options_from(
      in.dict("eval-bleu-args", R"(options of the search, as in '{"beam": 4, "lenpen": 0.6}')"),
      "--eval-bleu-args");
  PostProcess post_process =
      configure_post_process(in, "eval-bleu-remove-bpe", "join subwords first; as --post-process");
  std::string detokenizer = in.choice("eval-bleu-detok", "space", {"space", "moses"},
                                      "how to join tokens; default: as the data was cut");
  Dict detokenizer_arguments =
      in.stored_in("").dict("eval-bleu-detok-args", R"(as in '{"target_lang": "fr"}')");
  bool is_tokenized = in.flag("eval-tokenized-bleu", "split at spaces only, not by sacreBLEU's rules");
  bool prints_samples = in.flag("eval-bleu-print-samples", "show one translation of each batch");

  /// That of the target's dictionary, as far as these flags do not say otherwise.
  TokenizerSpec tokenizer_for(const Task& task) const;

  void report_idle() const {
    in.options().report_idle(!enabled, "without --eval-bleu",
                             {"eval-bleu-args", "eval-bleu-remove-bpe", "eval-bleu-detok",
                              "eval-bleu-detok-args", "eval-tokenized-bleu", "eval-bleu-print-samples"});
  }
};

struct ValidationOptions {
  OptionGroup in;
  std::string subsets =
      in.text("valid-subset", "valid", "splits to validate on, with commas; the first one counts");
  bool combines = in.flag("combine-valid-subsets|combine-val", "treat valid, valid1, ... as one split");
  std::optional<std::int64_t> max_tokens =
      in.integer("max-tokens-valid", "default: --max-tokens", at_least(1));
  std::optional<std::int64_t> max_sentences =
      in.integer("batch-size-valid|max-sentences-valid", "default: --batch-size", at_least(1));
  BleuOptions bleu{in.stored_in("task").inheriting(Inheritance::never)};
};

/// Scores a model on the validation splits. Each rank takes its share of the batches, and all get the result.
class Validator {
 public:
  /// Opens the splits, so that any fault in them shows before training starts.
  Validator(const Task& task, ValidationOptions options, const BatchOptions& batching, std::int64_t seed,
            Group& group, BatchCutter cutter = BatchCutter());

  /// Logs the metrics of each split after `context`, and returns those of the first.
  Metrics run(const Model& model, const Criterion& criterion, Log& log, const Metrics& context);

 private:
  struct Subset {
    std::string name;
    std::unique_ptr<BatchStream> batches;
  };

  Metrics score(const Subset& subset, const Model& model, const Criterion& criterion, Log& log);
  void add_batch(const Batch& batch, const Model& model, const Criterion& criterion, Tally& tally,
                 Bleu& bleu);
  void add_translations(const Batch& batch, const Model& model, Bleu& bleu) const;

  const Task& task_;
  ValidationOptions options_;
  Tokenizer tokenizer_;
  Group& group_;
  BatchCutter cutter_;
  std::vector<Subset> subsets_;
};

}  // namespace ckpt::train
