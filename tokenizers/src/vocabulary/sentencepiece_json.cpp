#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "support/libcrypto.h"
#include "support/strings.h"
#include "tokenizers/words.h"
#include "vocabulary/json_file.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {
namespace {

using PieceKind = SentencePieceFile::Piece::Kind;

std::string from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  const auto padding = std::ranges::count(text, '=');
  if (size < padding) throw Error("its precompiled_charsmap is not base64");
  bytes.resize(size - padding);
  return bytes;
}

Error foreign_step(const TokenizerJson& step) {
  return Error(
      fmt::format("it has a step that SentencePiece lacks, {}", printable(step.dump().substr(0, 80))),
      Hint{"tokenize the text beforehand"});
}

/// Applies a normalizer or a pre-tokenizer, or each of a sequence of them.
void apply_step(SentencePieceFile& model, const TokenizerJson& step) {
  if (step.is_null()) return;
  const std::string type = step.at("type");
  if (type == "Sequence") {
    for (const auto& part : step.at(step.contains("normalizers") ? "normalizers" : "pretokenizers"))
      apply_step(model, part);
  } else if (type == "Precompiled") {
    if (const auto& map = step.at("precompiled_charsmap"); !map.is_null())
      model.character_map = from_base64(map);
  } else if (type == "Metaspace") {
    model.adds_leading_space =
        step.value("add_prefix_space", true) && step.value("prepend_scheme", "") != "never";
  } else if (type == "WhitespaceSplit" ||
             (type == "Replace" && step.at("pattern").value("Regex", "") == " {2,}")) {
    model.merges_spaces = true;
  } else if (type != "Strip") {
    throw foreign_step(step);
  }
}

void read_unigram_pieces(SentencePieceFile& model, const TokenizerJson& unigram) {
  for (const TokenizerJson& entry : unigram.at("vocab")) model.pieces.push_back({entry.at(0), entry.at(1)});
  const auto unknown = unigram.at("unk_id").get<std::size_t>();
  if (unknown >= model.pieces.size()) throw Error("its unk_id is none of its tokens");
  model.pieces[unknown].kind = PieceKind::unknown;
}

/// SentencePiece makes the piece of the highest score first, where a list of merges takes the earliest.
void read_merged_pieces(SentencePieceFile& model, const TokenizerJson& bpe) {
  model.algorithm = SentencePieceFile::Algorithm::bpe;
  WordMap<float> scores;
  for (const TokenizerJson& merge : bpe.at("merges")) {
    const std::string piece = merge.is_string()
                                  ? replace_all(merge.get<std::string>(), " ", "")
                                  : merge.at(0).get<std::string>() + merge.at(1).get<std::string>();
    scores.emplace(piece, -static_cast<float>(scores.size()));
  }
  for (std::string& symbol : symbols_by_id(bpe.at("vocab"))) {
    std::string_view after_first_letter = symbol;
    take_utf8(after_first_letter);
    PieceKind kind =
        scores.contains(symbol) || after_first_letter.empty() ? PieceKind::normal : PieceKind::control;
    if (bpe.at("unk_token") == symbol) kind = PieceKind::unknown;
    const float score = scores.contains(symbol) ? scores.at(symbol) : 0;
    model.pieces.push_back({std::move(symbol), score, kind});
  }
}

}  // namespace

SentencePieceFile SentencePieceFile::read_tokenizer_json(const NamedFile& file) {
  return use_json(file, [](const TokenizerJson& tokenizer) {
    SentencePieceFile model{.merges_spaces = false};
    apply_step(model, tokenizer.at("normalizer"));
    apply_step(model, tokenizer.at("pre_tokenizer"));
    const TokenizerJson& cutter = tokenizer.at("model");
    cutter.contains("merges") ? read_merged_pieces(model, cutter) : read_unigram_pieces(model, cutter);
    for (const TokenizerJson& added : tokenizer.at("added_tokens")) {
      const auto id = added.at("id").get<std::size_t>();
      if (id < model.pieces.size() && model.pieces[id].kind == PieceKind::normal)
        model.pieces[id].kind = PieceKind::control;
    }
    model.falls_back_to_bytes = cutter.value("byte_fallback", false);
    for (Piece& piece : model.pieces)
      if (model.falls_back_to_bytes && piece.text.size() == 6 && piece.text.starts_with("<0x"))
        piece.kind = PieceKind::byte;
    return model;
  });
}

}  // namespace ckpt
