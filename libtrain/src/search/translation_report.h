#pragma once

#include <optional>
#include <string>

#include "search/generation.h"
#include "tasks/task.h"
#include "text/bleu.h"
#include "text/post_process.h"
#include "tokenizers/tokenizer.h"
#include "train/translation.h"

namespace ckpt::train {

struct ReportOptions {
  OptionGroup in;
  std::int64_t nbest = in.integer("nbest", 1, "hypotheses to give for each sentence", at_least(1));
  PostProcess post_process =
      configure_post_process(in, "post-process|remove-bpe",
                             "join subwords: subword_nmt (implied), sentencepiece, wordpiece, letter, _EOW");
  bool shows_prefix = in.flag("keep-inference-langtok", "print the target's language token");
  std::optional<std::string> alignment =
      in.text_or("print-alignment", "hard",
                 "the source token that each token attends to: hard (implied), or soft for all weights");
};

/// Words what a search found, as fairseq's commands do.
class TranslationReport {
 public:
  TranslationReport(const Task& task, const ReportOptions& options, Tokenizer source, Tokenizer target);

  /// The S-, T-, H-, D-, P- and A- lines of fairseq-generate.
  std::string generate_lines(const Generation& generation) const;
  /// The S-, W-, C-, H-, D-, P- and A- lines of fairseq-interactive.
  std::string interactive_lines(const Generation& generation) const;
  std::vector<Translation> translations(const Generation& generation) const;
  /// Counts the best hypothesis against the sample's reference.
  void score(const Generation& generation, Bleu& bleu, Bleu::Flavour flavour) const;

 private:
  /// A sentence at each stage of its way back to plain text.
  struct Text {
    std::string symbols;
    std::string processed;
    std::string detokenized;
  };

  Text text_of(const Tokens& tokens, Side side, std::string_view unknown, const Tokens& hidden) const;
  Text source_text(const Sample& sample) const;
  Text target_text(const Sample& sample, Tokens tokens, std::string_view unknown = "<unk>") const;
  std::string hypothesis_lines(const Generation& generation) const;

  const Task& task_;
  const ReportOptions& options_;
  Tokenizer source_;
  Tokenizer target_;
};

}  // namespace ckpt::train
