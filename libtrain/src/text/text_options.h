#pragma once

#include <optional>
#include <string>

#include "tasks/task.h"
#include "text/text_codec.h"

namespace ckpt::train {

/// --tokenizer, --bpe and their files. What they leave open is decided by the tokenizer that travelled with
/// the data or the checkpoint.
class TextOptions {
 public:
  explicit TextOptions(const OptionGroup& in);

  /// The task must outlive these.
  TextCodec source(const Task& task) const { return codec(task.source_dictionary(), Side::source); }
  TextCodec target(const Task& task) const { return codec(task.target_dictionary(), Side::target); }
  /// What a checkpoint of this task keeps.
  ModelText model_text(const Task& task) const;

  /// The subwords that the flags name, with the vocabulary that they bring, if any.
  struct Named {
    TokenizerSpec tokenizer;
    std::optional<Vocabulary> vocabulary;
  };
  Named named(Side side) const;
  /// `travelled`, as the flags change it, for text in `language`.
  TokenizerSpec choose(const TokenizerSpec& travelled, const TokenizerSpec& named,
                       std::string_view language) const;
  /// True if the flags alone say how text is cut into subwords.
  bool decides_subwords() const { return kind_ == "none" || model_ || codes_ || vocabulary_ || folder_; }

  /// If `are_idle`, reports the flags as having no effect `when`.
  void report_idle(bool are_idle, std::string_view when) const;
  /// For the commands in which fairseq takes --bpe without its files.
  void report_kind_without_files(const TokenizerSpec& chosen) const;

 private:
  TextCodec codec(const Dictionary& dictionary, Side side) const;
  TokenizerSpec choose_for(const Dictionary& dictionary, Side side) const;
  std::string language_of(Side side) const;
  bool lacks_files(const TokenizerSpec& chosen) const;

  OptionGroup in_;
  std::string words_ = in_.choice("tokenizer", "", {"moses", "space"}, "splits raw text into words");
  bool keeps_dashes_ = in_.flag("moses-no-dash-splits", "leave words with hyphens whole");
  bool keeps_marks_ = in_.flag("moses-no-escape", "do not write &quot; and the like");
  std::optional<std::string> prefixes_ =
      in_.text("moses-prefixes", "Moses' folder nonbreaking_prefixes, for its full lists of abbreviations");
  std::string kind_ = in_.choice("bpe", "", {"sentencepiece", "gpt2", "subword_nmt", "fastbpe", "none"},
                                 "cuts text into subwords; none if it is tokenized already");
  std::optional<std::string> model_ =
      in_.text("sentencepiece-model", "the SentencePiece model to apply; implies --bpe");
  std::optional<std::string> codes_ =
      in_.text("bpe-codes", "the codes of subword-nmt or fastBPE; implies --bpe");
  std::string separator_ =
      in_.text("bpe-separator", "@@", "their mark on a piece that does not end its word");
  std::optional<std::string> vocabulary_ =
      in_.text("gpt2-encoder-json", "encoder.json or vocab.json of a byte-level BPE; implies --bpe");
  std::optional<std::string> merges_ = in_.text("gpt2-vocab-bpe", "its vocab.bpe or merges.txt");
  std::optional<std::string> folder_ =
      in_.text("hf-tokenizer", "a Hugging Face folder, whose tokenizer and vocabulary apply; implies --bpe");
};

}  // namespace ckpt::train
