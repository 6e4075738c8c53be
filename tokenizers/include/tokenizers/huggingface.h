#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tokenizers/vocabulary.h"

namespace ckpt {

class InputFolder;

struct HuggingFaceText {
  /// Renumbered as fairseq numbers, and padded with made-up words to config.json's vocab_size. Row `id` of an
  /// embedding is the folder's row `huggingface_ids()[id]`.
  ModelText text;
  /// In the order of their tokens, which are spelt as in fairseq: [en_XX] for mBART, or else __en__.
  std::vector<std::string> languages;
};

/// Reads the tokenizer of a Hugging Face folder. Null if it has none; throws if ckpt cannot run it.
std::optional<HuggingFaceText> read_huggingface_text(const std::filesystem::path& folder);
/// The same for ckpt's own readers, whose folders may lie in a pack.
std::optional<HuggingFaceText> read_huggingface_text(const InputFolder& folder);

/// How the exported model was given its sentences in training.
struct SentenceFormat {
  /// The symbols around each source, such as {"<s>"} and {"</s>"}, or {"__de__"} and {"</s>"}.
  std::vector<std::string> prefix;
  std::vector<std::string> suffix{"</s>"};
  /// The symbols between the two sentences of a pair, after the first one's suffix.
  std::vector<std::string> separator;
  /// The longest input, if there is a limit.
  std::optional<std::int64_t> max_length;
};

struct HuggingFaceTokenizer {
  /// For the model's folder. tokenizer_config.json names the class, so any model_type goes with them.
  FileContents files;
  /// Where transformers will treat text otherwise than training did.
  std::vector<std::string> warnings;
};

/// The files from which AutoTokenizer gives `huggingface_ids()`. A tokenizer that came from a Hugging Face
/// folder is given back as it was, if it still gives the model its input. A name may have a subfolder.
HuggingFaceTokenizer huggingface_tokenizer(const ModelText& text, const SentenceFormat& format);

/// Each symbol as a runtime that is fed by transformers' tokenizer spells it, by fairseq's id. That is the
/// symbol itself, except for byte-level BPE, whose dictionary holds numbers, and for language tokens.
std::vector<std::string> huggingface_spellings(const Vocabulary& vocabulary);

}  // namespace ckpt
