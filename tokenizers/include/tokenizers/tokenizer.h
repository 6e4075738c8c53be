#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tokenizers/vocabulary.h"

namespace ckpt {

class Moses;
class SubwordModel;

/// Turns raw text into the symbols of a vocabulary, and back. Any thread may use it, and copies are cheap.
class Tokenizer {
 public:
  /// Leaves text as it is.
  Tokenizer() = default;
  explicit Tokenizer(const TokenizerSpec& spec);

  /// The symbols of valid UTF-8, with spaces between them.
  std::string encode(std::string_view line) const;
  std::string decode(std::string_view symbols) const;
  /// The last step of `decode`, for text whose subwords are joined already.
  std::string detokenize(std::string_view words) const;

  /// False if `encode` can never give this.
  bool knows(std::string_view symbol) const;

 private:
  std::shared_ptr<const Moses> moses_;
  std::shared_ptr<const SubwordModel> subwords_;
};

struct SentencePieceTraining {
  /// Pieces, the four special ones included.
  std::int64_t size = 8000;
  /// `unigram` or `bpe`.
  std::string algorithm = "unigram";
  /// The share of the text's characters that get a piece. The rarest others become <unk>.
  double character_coverage = 1;
  std::int64_t threads = 1;
};

/// Learns a SentencePiece model whose ids are those of the vocabulary.
Vocabulary learn_sentencepiece(std::span<const std::string> lines, const SentencePieceTraining& training);

}  // namespace ckpt
