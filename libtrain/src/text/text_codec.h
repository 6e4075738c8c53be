#pragma once

#include <string>
#include <string_view>

#include "data/dictionary.h"
#include "tokenizers/tokenizer.h"

namespace ckpt::train {

/// The way between a user's text and the tokens of one side of a model. Any thread may use it.
class TextCodec {
 public:
  enum class Choice {
    flags,      ///< the user has said how text is to be tokenized
    travelled,  ///< the tokenizer is that of the data or the checkpoint, so each line is checked against it
  };

  /// Leaves text as it is.
  TextCodec() = default;
  /// `dictionary` must outlive it. Without one, it cannot `encode`.
  TextCodec(const TokenizerSpec& spec, Choice choice, const Dictionary* dictionary = nullptr);

  bool has_tokenizer() const { return has_tokenizer_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }

  /// The symbols of a line, with spaces between them. Throws if it cannot be tokenized as in training.
  std::string pieces(std::string_view line) const;
  /// Their tokens, and </s>.
  Tokens encode(std::string_view line) const;
  std::string decode(std::string_view pieces) const { return tokenizer_.decode(pieces); }

 private:
  /// What a dictionary's symbols show of a tokenizer that is not at hand.
  enum class Traces { none, sentencepiece, byte_level, continuation_marks, split_punctuation };

  static Traces traces_in(const Dictionary& dictionary);
  bool is_raw(std::string_view line) const;

  Tokenizer tokenizer_;
  const Dictionary* dictionary_ = nullptr;
  bool has_tokenizer_ = false;
  bool has_moses_ = false;
  /// A line that holds this is in pieces already. Empty if nothing tells.
  std::string piece_mark_;
  Traces traces_ = Traces::none;
};

/// Throws if `dictionary` was made for other pieces. A few would match by chance, and get wrong ids.
void check_pieces(const Dictionary& dictionary, const Tokenizer& tokenizer);

}  // namespace ckpt::train
