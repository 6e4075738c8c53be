#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "vocabulary/file_contents.h"

namespace ckpt {

/// What decides how a SentencePiece model cuts text. The numbers are those of its file, a protocol buffer.
struct SentencePieceFile {
  enum class Algorithm : std::uint8_t { unigram = 1, bpe, word, character };

  struct Piece {
    enum class Kind : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

    std::string text;
    float score = 0;
    Kind kind = Kind::normal;
  };

  /// What stands for a space.
  static constexpr std::string_view space = "\u2581";

  /// Reads a .model file.
  static SentencePieceFile read(const NamedFile& file);
  /// Reads a tokenizer.json that was converted from one.
  static SentencePieceFile read_tokenizer_json(const NamedFile& file);
  static SentencePieceFile read(const TokenizerSpec& tokenizer, const std::filesystem::path& folder = {});

  /// The contents of a .model file.
  std::string serialized() const;

  std::vector<Piece> pieces;
  Algorithm algorithm = Algorithm::unigram;
  /// The normalization, compiled.
  std::string character_map;
  bool adds_leading_space = true;
  bool merges_spaces = true;
  bool falls_back_to_bytes = false;
};

using MergeList = std::vector<std::pair<std::string, std::string>>;

/// Every way to make a piece from two others, the piece of the highest score first.
MergeList merges_of_pieces(std::vector<SentencePieceFile::Piece> pieces);

/// The contents of a .model file with other pieces, and all its other settings.
std::string with_pieces(std::string_view model, const std::vector<SentencePieceFile::Piece>& pieces);

/// The tokenizer's .model file, which is made anew if it has only a tokenizer.json.
std::string sentencepiece_model(const TokenizerSpec& tokenizer);

}  // namespace ckpt
