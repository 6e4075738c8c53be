#include "tokenizers/tokenizer.h"

#include "tokenizer/moses.h"
#include "tokenizer/subword_model.h"

namespace ckpt {
namespace {

std::unique_ptr<SubwordModel> make_subword_model(const TokenizerSpec& spec) {
  switch (spec.subwords) {
    case Subwords::none: return nullptr;
    case Subwords::sentencepiece: return make_sentencepiece_model(spec);
    case Subwords::byte_level: return make_byte_pair_model(spec);
    default: return make_word_pair_model(spec);
  }
}

}  // namespace

Tokenizer::Tokenizer(const TokenizerSpec& spec)
    : moses_(spec.moses ? std::make_shared<Moses>(*spec.moses) : nullptr),
      subwords_(make_subword_model(spec)) {}

std::string Tokenizer::encode(std::string_view line) const {
  const std::string words = moses_ ? moses_->tokenize(line) : std::string(line);
  return subwords_ ? subwords_->encode(words) : words;
}

std::string Tokenizer::decode(std::string_view symbols) const {
  return detokenize(subwords_ ? subwords_->decode(symbols) : symbols);
}

std::string Tokenizer::detokenize(std::string_view words) const {
  return moses_ ? moses_->detokenize(words) : std::string(words);
}

bool Tokenizer::knows(std::string_view symbol) const { return !subwords_ || subwords_->knows(symbol); }

}  // namespace ckpt
