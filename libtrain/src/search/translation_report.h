#pragma once

#include <optional>
#include <span>
#include <string>

#include "search/beams.h"
#include "tasks/task.h"
#include "text/bleu.h"
#include "text/post_process.h"
#include "tokenizers/tokenizer.h"

namespace ckpt::train {

struct ReportOptions {
  OptionGroup in;
  std::int64_t nbest = in.integer("nbest", 1, "hypotheses to print for each sentence", at_least(1));
  PostProcess post_process =
      configure_post_process(in, "post-process|remove-bpe",
                             "join subwords: subword_nmt (implied), sentencepiece, wordpiece, letter, _EOW");
  bool shows_prefix = in.flag("keep-inference-langtok", "print the target's language token");
  bool quiet = in.flag("quiet", "print only the final score");
  std::string scoring =
      in.choice("scoring", "bleu", {"bleu", "sacrebleu"}, "BLEU on tokens, or on detokenised text");
  bool uses_sacrebleu = in.flag("sacrebleu", "--scoring sacrebleu") || scoring == "sacrebleu";
};

/// Writes translations as fairseq-generate does, and scores them against their references.
class TranslationReport {
 public:
  TranslationReport(const Task& task, const ReportOptions& options, Tokenizer source, Tokenizer target);

  /// Returns the S-, T-, H-, D- and P- lines of a sample.
  std::string add(const Sample& sample, std::span<const Hypothesis> hypotheses);
  /// Nothing if no sample had a reference.
  std::optional<std::string> score() const;

 private:
  /// A sentence at each stage of its way back to plain text.
  struct Text {
    std::string symbols;
    std::string processed;
    std::string detokenized;
  };

  Text text_of(const Tokens& tokens, Side side, std::string_view unknown, const Tokens& prefix) const;
  std::vector<std::string> scored_words(const Tokens& tokens, std::string_view unknown, const Tokens& prefix) const;

  const Task& task_;
  const ReportOptions& options_;
  Tokenizer source_;
  Tokenizer target_;
  std::optional<Bleu> bleu_;
};

}  // namespace ckpt::train
