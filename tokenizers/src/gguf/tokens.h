#pragma once
// A tokenizer as llama.cpp sees it.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ckpt/value.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt::gguf {

/// GGUF numbers the kinds of tokens as SentencePiece does. An empty text is an id that no token has.
using Token = SentencePieceFile::Piece;

/// As `tokenizer.ggml.model` names them.
inline constexpr std::string_view sentencepiece_kind = "llama";
inline constexpr std::string_view byte_pair_kind = "gpt2";
inline constexpr std::string_view word_piece_kind = "bert";

struct Tokens {
  std::string_view kind;
  std::string_view pre_tokenizer = "default";
  std::vector<Token> list;
  /// Each is two tokens and a space between them.
  std::vector<Value> merges;
  bool adds_leading_space = false;
  /// The ids that are put before and after each text.
  std::optional<std::int64_t> opening;
  std::optional<std::int64_t> closing;
};

/// A special token's key in GGUF, and its role in transformers.
struct SpecialToken {
  std::string_view key;
  std::string_view role;
};

inline constexpr auto special_tokens = std::to_array<SpecialToken>({
    {"tokenizer.ggml.bos_token_id", "bos_token"},
    {"tokenizer.ggml.eos_token_id", "eos_token"},
    {"tokenizer.ggml.unknown_token_id", "unk_token"},
    {"tokenizer.ggml.seperator_token_id", "sep_token"},
    {"tokenizer.ggml.padding_token_id", "pad_token"},
    {"tokenizer.ggml.mask_token_id", "mask_token"},
});

/// The keys of two more tokens that end a generation, and the tokens that llama.cpp stops at unasked.
inline constexpr std::array<std::string_view, 2> stop_keys{"tokenizer.ggml.eom_token_id",
                                                           "tokenizer.ggml.eot_token_id"};
inline constexpr std::array<std::string_view, 7> usual_stops{
    "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>"};

}  // namespace ckpt::gguf
