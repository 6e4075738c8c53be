#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tokenizers/vocabulary.h"

namespace ckpt {

/// Cuts text into the pieces that a dictionary lists, and joins them again. Any thread may use it.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  /// The pieces of valid UTF-8, with spaces between them.
  virtual std::string encode(std::string_view line) const = 0;
  virtual std::string decode(std::string_view pieces) const = 0;
  /// False if `encode` can never give this.
  virtual bool knows(std::string_view piece) const = 0;
};

std::unique_ptr<SubwordModel> make_sentencepiece_model(const TokenizerSpec& spec);
/// GPT-2's byte-level BPE.
std::unique_ptr<SubwordModel> make_byte_pair_model(const TokenizerSpec& spec);
/// The BPE of subword-nmt and fastBPE.
std::unique_ptr<SubwordModel> make_word_pair_model(const TokenizerSpec& spec);

/// Valid UTF-8, with U+FFFD for what was not: a model may stop in the middle of a character.
std::string replace_broken_characters(std::string_view bytes);

}  // namespace ckpt
