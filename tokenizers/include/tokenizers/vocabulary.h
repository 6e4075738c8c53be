#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckpt/value.h"

namespace ckpt {

/// The contents of small files, by name.
using FileContents = std::map<std::string, std::string, std::less<>>;

enum class Subwords : std::uint8_t { none, sentencepiece, byte_level, subword_nmt, fastbpe };

struct MosesOptions {
  std::string language = "en";
  /// `well-known` becomes `well @-@ known`.
  bool splits_dashes = true;
  /// `"` becomes `&quot;`, and so on.
  bool escapes = true;
  /// The contents of a list of nonbreaking prefixes. If empty, ckpt's own for the language apply.
  std::string prefixes;

  bool operator==(const MosesOptions&) const = default;
};

/// How raw text becomes a vocabulary's symbols: Moses splits it into words, then those are cut into subwords.
/// This is only data; tokenizers/tokenizer.h runs it.
struct TokenizerSpec {
  std::optional<MosesOptions> moses;
  Subwords subwords = Subwords::none;
  /// The models of the subwords, as their own tools wrote them.
  FileContents files;
  /// Which of `files` is the SentencePiece model, the list of BPE codes, or the byte-level vocabulary.
  std::string model_file;
  /// subword-nmt's mark on a piece that does not end its word.
  std::string separator = "@@";
  /// `files` are the whole tokenizer of a Hugging Face folder, which an export gives back as they are.
  bool is_from_huggingface = false;

  /// Each reads and checks the files of one kind of subwords.
  static TokenizerSpec sentencepiece(const std::filesystem::path& model);
  static TokenizerSpec byte_level(const std::filesystem::path& vocabulary,
                                  const std::filesystem::path& merges);
  static TokenizerSpec bpe_codes(Subwords kind, const std::filesystem::path& codes);

  /// True if text must come in symbols already, with spaces between them.
  bool empty() const { return !moses && subwords == Subwords::none; }
  bool operator==(const TokenizerSpec&) const = default;
};

/// The rows of an embedding, and the way from raw text to them. Ids are always fairseq's, so that fairseq can
/// load any checkpoint: <s>, <pad>, </s> and <unk> come first.
struct Vocabulary {
  static constexpr std::int32_t absent = -1;

  /// By id, with the language tokens and <mask> that a task added.
  std::vector<std::string> symbols{"<s>", "<pad>", "</s>", "<unk>"};
  /// By id, as dict.txt has them.
  std::vector<std::int64_t> counts{0, 0, 0, 0};
  TokenizerSpec tokenizer;
  /// Where transformers has the four special tokens. All other symbols keep their order around them.
  /// GPT-2 has {absent, absent, 50256, absent}, and Marian {absent, its last, 0, 1}.
  std::array<std::int32_t, 4> huggingface_specials{0, 1, 2, 3};

  std::int32_t size() const { return static_cast<std::int32_t>(symbols.size()); }
  void append(std::string symbol, std::int64_t count = 0);
  /// Appends made-up words, as fairseq does.
  void pad_to(std::int64_t rows);
  /// For each id, the one that transformers gives that symbol, or `absent`.
  std::vector<std::int32_t> huggingface_ids() const;
  /// The contents of dict.txt.
  std::string dictionary_text() const;

  bool operator==(const Vocabulary&) const = default;
};

/// Such as `Moses, then SentencePiece`.
std::string describe(const TokenizerSpec& tokenizer);

/// The vocabulary that a byte-level BPE brings if it is numbered like a dictionary, as RoBERTa's is.
std::optional<Vocabulary> own_vocabulary(const TokenizerSpec& tokenizer);

/// What a model reads and writes. A model with one vocabulary has it on both sides.
struct ModelText {
  Vocabulary source;
  Vocabulary target;
};

/// A checkpoint keeps its ModelText under this key of its root, which fairseq passes over.
inline constexpr std::string_view text_key = "text";

/// Plain strings, bytes and numbers, to store under `text_key`.
Value to_value(const ModelText& text);
/// Reads `root[text_key]`. Null if the checkpoint has none, as fairseq's own do not.
std::optional<ModelText> stored_text(const Value& root);

/// Where a data-bin keeps a dictionary's tokenizer: tokenizer.de/ for dict.de.txt, tokenizer/ for dict.txt.
std::filesystem::path tokenizer_folder(const std::filesystem::path& dictionary);
/// What goes into that folder. Nothing for a vocabulary without a tokenizer.
FileContents tokenizer_folder_files(const Vocabulary& vocabulary);
/// Reads a dictionary, and its tokenizer if it has one.
Vocabulary read_vocabulary(const std::filesystem::path& dictionary);

}  // namespace ckpt
