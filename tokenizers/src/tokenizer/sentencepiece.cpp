#include <fmt/format.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include "ckpt/error.h"
#include "support/strings.h"
#include "tokenizer/added_token_finder.h"
#include "tokenizer/subword_model.h"
#include "tokenizers/tokenizer.h"
#include "tokenizers/words.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {
namespace {

std::vector<AddedToken> whole_tokens(const TokenizerSpec& spec) {
  if (!spec.is_from_huggingface) return {};
  std::vector<AddedToken> tokens = added_tokens({spec.files});
  for (const char* special : {"<s>", "<pad>", "</s>", "<unk>", "<mask>"}) tokens.push_back({special});
  return tokens;
}

class SentencePiece : public SubwordModel {
 public:
  explicit SentencePiece(const TokenizerSpec& spec)
      : added_(whole_tokens(spec)), takes_language_code_(spec.model_file == "source.spm") {
    if (!processor_.LoadFromSerializedProto(sentencepiece_model(spec)).ok())
      throw Error(spec.model_file, "SentencePiece cannot load this model");
  }

  std::string encode(std::string_view line) const override {
    std::vector<std::string> pieces;
    // A Marian model of several target languages is told one as `>>fra<<`.
    if (const auto end = line.find("<<");
        takes_language_code_ && line.starts_with(">>") && end != line.npos) {
      pieces.emplace_back(line.substr(0, end + 2));
      line.remove_prefix(end + 2);
    }
    added_.split(line, [&](std::string_view text, const AddedToken* token) {
      std::ranges::move(processor_.EncodeAsPieces(text), std::back_inserter(pieces));
      if (token) pieces.push_back(fairseq_spelling(token->content));
    });
    return join(pieces, " ");
  }

  std::string decode(std::string_view pieces) const override {
    std::string bytes;
    for_each_word(pieces, [&](std::string_view piece) {
      if (piece.starts_with("<0x") && processor_.IsByte(processor_.PieceToId(piece))) {
        bytes += static_cast<char>(std::stoi(std::string(piece.substr(1)), nullptr, 16));
      } else {
        bytes += replace_all(piece, SentencePieceFile::space, " ");
      }
    });
    return std::string(trimmed(replace_broken_characters(bytes)));
  }

  bool knows(std::string_view piece) const override {
    // A character that it lacks is passed on as it is.
    if (std::string_view rest = piece; take_utf8(rest) && rest.empty()) return true;
    return added_.has(transformers_spelling(piece)) || !processor_.IsUnknown(processor_.PieceToId(piece));
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
  AddedTokenFinder added_;
  bool takes_language_code_;
};

class LineIterator : public sentencepiece::SentenceIterator {
 public:
  explicit LineIterator(std::span<const std::string> lines) : lines_(lines) {}

  bool done() const override { return lines_.empty(); }
  void Next() override { lines_ = lines_.subspan(1); }
  const std::string& value() const override { return lines_.front(); }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  std::span<const std::string> lines_;
};

/// SentencePiece's messages start with the place in its source, and name its own flags.
Error training_failure(std::string_view message, std::int64_t size) {
  const auto last_number = [](std::string_view text) {
    return last_part(text.substr(0, text.rfind('.')), " ");
  };
  if (contains(message, "too high"))
    return Error(fmt::format("the text has only {} pieces to learn, not {}", last_number(message), size),
                 Hint{"ask for fewer"});
  if (const std::size_t end = message.find(" Increase"); end != message.npos)
    return Error(
        fmt::format("{} pieces are too few, since the text's characters and the special symbols take {}",
                    size, last_number(message.substr(0, end))),
        Hint{"ask for more, or cover fewer of its characters"});
  return Error(fmt::format("SentencePiece could not learn from the text: {}", message));
}

}  // namespace

std::unique_ptr<SubwordModel> make_sentencepiece_model(const TokenizerSpec& spec) {
  return std::make_unique<SentencePiece>(spec);
}

Vocabulary learn_sentencepiece(std::span<const std::string> lines, const SentencePieceTraining& training) {
  const std::unordered_map<std::string, std::string> flags{
      {"vocab_size", std::to_string(training.size)},
      {"model_type", training.algorithm},
      {"character_coverage", fmt::to_string(training.character_coverage)},
      {"num_threads", std::to_string(training.threads)},
      {"max_sentence_length", "65535"},
      {"bos_id", "0"},
      {"pad_id", "1"},
      {"eos_id", "2"},
      {"unk_id", "3"},
      {"minloglevel", "2"}};
  LineIterator iterator(lines);
  std::string model;
  if (const auto status = sentencepiece::SentencePieceTrainer::Train(flags, &iterator, &model); !status.ok())
    throw training_failure(status.message(), training.size);

  Vocabulary vocabulary{
      .tokenizer = {.subwords = Subwords::sentencepiece, .model_file = "sentencepiece.model"}};
  for (auto& piece : SentencePieceFile::read({"", model}).pieces)
    if (piece.kind == SentencePieceFile::Piece::Kind::normal) vocabulary.append(std::move(piece.text));
  vocabulary.tokenizer.files[vocabulary.tokenizer.model_file] = std::move(model);
  return vocabulary;
}

}  // namespace ckpt
