#include "vocabulary/sentencepiece_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "ckpt/error.h"
#include "tokenizers/words.h"

namespace ckpt {
namespace {

enum WireType : std::uint8_t { varint_wire = 0, fixed64_wire = 1, bytes_wire = 2, fixed32_wire = 5 };

// The fields of sentencepiece_model.proto.
enum ModelField : std::uint8_t { piece_field = 1, trainer_field, normalizer_field, self_test_field };
enum PieceField : std::uint8_t { text_field = 1, score_field, kind_field };
enum TrainerField : std::uint8_t {
  algorithm_field = 3,
  size_field,
  byte_fallback_field = 35,
  unknown_id_field = 40
};
enum NormalizerField : std::uint8_t { character_map_field = 2, leading_space_field, merge_spaces_field };

Error not_sentencepiece() {
  return Error("this is not a SentencePiece model", Hint{"give the .model file that spm_train wrote"});
}

std::string_view take_bytes(std::string_view& rest, std::uint64_t count) {
  if (count > rest.size()) throw not_sentencepiece();
  const std::string_view bytes = rest.substr(0, count);
  rest.remove_prefix(count);
  return bytes;
}

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(take_bytes(rest, 1).front());
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  throw not_sentencepiece();
}

struct ProtoField {
  std::uint64_t number = 0;
  std::uint64_t integer = 0;
  std::string_view bytes;
};

std::vector<ProtoField> fields_in(std::string_view message) {
  std::vector<ProtoField> fields;
  while (!message.empty()) {
    const std::uint64_t tag = take_varint(message);
    ProtoField field{.number = tag >> 3U};
    switch (tag & 7U) {
      case varint_wire: field.integer = take_varint(message); break;
      case fixed64_wire: field.bytes = take_bytes(message, 8); break;
      case bytes_wire: field.bytes = take_bytes(message, take_varint(message)); break;
      case fixed32_wire: field.bytes = take_bytes(message, 4); break;
      default: throw not_sentencepiece();
    }
    fields.push_back(field);
  }
  return fields;
}

SentencePieceFile::Piece parse_piece(std::string_view message) {
  SentencePieceFile::Piece piece;
  for (const auto& [number, integer, bytes] : fields_in(message)) {
    if (number == text_field) piece.text = bytes;
    if (number == score_field && bytes.size() == sizeof piece.score)
      std::memcpy(&piece.score, bytes.data(), bytes.size());
    if (number == kind_field) piece.kind = static_cast<SentencePieceFile::Piece::Kind>(integer);
  }
  if (piece.text.empty()) throw not_sentencepiece();
  return piece;
}

SentencePieceFile parse_model(std::string_view message) {
  SentencePieceFile model;
  for (const ProtoField& part : fields_in(message)) {
    if (part.number == piece_field) model.pieces.push_back(parse_piece(part.bytes));
    if (part.number != trainer_field && part.number != normalizer_field) continue;
    for (const auto& [number, integer, bytes] : fields_in(part.bytes)) {
      if (part.number == trainer_field) {
        if (number == algorithm_field) model.algorithm = static_cast<SentencePieceFile::Algorithm>(integer);
        if (number == byte_fallback_field) model.falls_back_to_bytes = integer != 0;
      } else {
        if (number == character_map_field) model.character_map = bytes;
        if (number == leading_space_field) model.adds_leading_space = integer != 0;
        if (number == merge_spaces_field) model.merges_spaces = integer != 0;
      }
    }
  }
  if (model.pieces.empty()) throw not_sentencepiece();
  return model;
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

template <typename Number>
std::string varint_field(unsigned number, Number value) {
  return varint(number << 3U | varint_wire) + varint(static_cast<std::uint64_t>(value));
}

std::string bytes_field(unsigned number, const std::string& bytes) {
  return varint(number << 3U | bytes_wire) + varint(bytes.size()) + bytes;
}

std::string float_field(unsigned number, float value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return varint(number << 3U | fixed32_wire).append(bytes.data(), bytes.size());
}

std::string piece_fields(const std::vector<SentencePieceFile::Piece>& pieces) {
  std::string fields;
  for (const auto& [text, score, kind] : pieces)
    fields += bytes_field(piece_field, bytes_field(text_field, text) + float_field(score_field, score) +
                                           varint_field(kind_field, kind));
  return fields;
}

}  // namespace

SentencePieceFile SentencePieceFile::read(const NamedFile& file) {
  return blaming(file.path, [&] { return parse_model(file.contents); });
}

SentencePieceFile SentencePieceFile::read(const TokenizerSpec& tokenizer,
                                          const std::filesystem::path& folder) {
  const NamedFile file = TokenizerFiles{tokenizer.files, folder}.at(tokenizer.model_file);
  return tokenizer.model_file == "tokenizer.json" ? read_tokenizer_json(file) : read(file);
}

std::string SentencePieceFile::serialized() const {
  std::string model = piece_fields(pieces);
  model += bytes_field(trainer_field, varint_field(algorithm_field, algorithm) +
                                          varint_field(byte_fallback_field, falls_back_to_bytes));
  return model + bytes_field(normalizer_field, bytes_field(character_map_field, character_map) +
                                                   varint_field(leading_space_field, adds_leading_space) +
                                                   varint_field(merge_spaces_field, merges_spaces));
}

MergeList merges_of_pieces(std::vector<SentencePieceFile::Piece> pieces) {
  std::erase_if(pieces,
                [](const auto& piece) { return piece.kind != SentencePieceFile::Piece::Kind::normal; });
  std::ranges::stable_sort(pieces, std::greater(), &SentencePieceFile::Piece::score);
  WordMap<bool> known;
  for (const auto& piece : pieces) known.emplace(piece.text, true);
  MergeList merges;
  for (const auto& piece : pieces) {
    for (std::size_t cut = 1; cut < piece.text.size(); ++cut)
      if (known.contains(piece.text.substr(0, cut)) && known.contains(piece.text.substr(cut)))
        merges.emplace_back(piece.text.substr(0, cut), piece.text.substr(cut));
  }
  return merges;
}

std::string with_pieces(std::string_view model, const std::vector<SentencePieceFile::Piece>& pieces) {
  std::string result = piece_fields(pieces);
  for (const auto& [number, integer, bytes] : fields_in(model)) {
    // The samples of its self-test would be cut otherwise now.
    if (number != piece_field && number != self_test_field)
      result += bytes_field(static_cast<unsigned>(number), std::string(bytes));
  }
  // A second message of settings overrides the first.
  const auto unknown =
      std::ranges::find(pieces, SentencePieceFile::Piece::Kind::unknown, &SentencePieceFile::Piece::kind);
  return result + bytes_field(trainer_field, varint_field(size_field, pieces.size()) +
                                                 varint_field(unknown_id_field, unknown - pieces.begin()));
}

std::string sentencepiece_model(const TokenizerSpec& tokenizer) {
  if (tokenizer.model_file == "tokenizer.json") return SentencePieceFile::read(tokenizer).serialized();
  return std::string(TokenizerFiles{tokenizer.files}.at(tokenizer.model_file).contents);
}

}  // namespace ckpt
