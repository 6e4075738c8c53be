#include "text/text_options.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "host/messages.h"
#include "io/text_file.h"
#include "tokenizers/huggingface.h"

namespace ckpt::train {
namespace {

/// The value of --bpe that stands for it. The two kinds of codes are applied alike.
std::string_view kind_of(Subwords subwords) {
  constexpr std::array kinds{"none", "sentencepiece", "gpt2", "subword_nmt", "subword_nmt"};
  return kinds.at(static_cast<std::size_t>(subwords));
}

std::string files_of(std::string_view kind) {
  if (kind == "gpt2") return "both --gpt2-encoder-json and --gpt2-vocab-bpe, or else --hf-tokenizer";
  return kind == "sentencepiece" ? "--sentencepiece-model" : "--bpe-codes";
}

/// As in Moses, a language without a list takes the English one.
std::string read_prefixes(const std::filesystem::path& folder, const std::string& language) {
  const std::filesystem::path own = folder / ("nonbreaking_prefix." + language);
  std::string prefixes;
  read_lines(exists(own) ? own : folder / "nonbreaking_prefix.en",
             [&](std::string_view line, std::int64_t) { prefixes.append(line) += '\n'; });
  return prefixes;
}

/// Files of the same form are compared. Those of two forms are left to check_pieces.
void check_same_subwords(const TokenizerSpec& named, const TokenizerSpec& travelled) {
  if (named.subwords == Subwords::none || travelled.subwords == Subwords::none) return;
  const bool are_comparable =
      named.subwords != Subwords::byte_level && named.model_file == travelled.model_file;
  if (kind_of(named.subwords) == kind_of(travelled.subwords) &&
      (!are_comparable || named.files.at(named.model_file) == travelled.files.at(travelled.model_file)))
    return;
  throw Error(
      fmt::format("the flags name another tokenizer than the one that the dictionary was made with ({})",
                  describe(travelled)),
      Hint{"leave them out, since that one is at hand"});
}

}  // namespace

TextOptions::TextOptions(const OptionGroup& in) : in_(in.stored_in("").inheriting(Inheritance::never)) {
  in_.unsupported({"sentencepiece-enable-sampling"}, false);
  if (model_.has_value() + codes_.has_value() + vocabulary_.has_value() + folder_.has_value() > 1)
    throw Error(
        "give only one of --sentencepiece-model, --bpe-codes, --gpt2-encoder-json and --hf-tokenizer");
  if (vocabulary_.has_value() != merges_.has_value()) throw Error("--bpe gpt2 needs " + files_of("gpt2"));
  if (separator_.empty() || split_words(separator_) != std::vector{separator_})
    throw Error("--bpe-separator must be a mark without spaces");
  in_.options().report_idle(words_ != "moses", "without --tokenizer moses",
                            {"moses-no-dash-splits", "moses-no-escape", "moses-prefixes"});
  in_.options().report_idle(!codes_, "without --bpe-codes", {"bpe-separator"});
}

TextOptions::Named TextOptions::named(Side side) const {
  Named named;
  if (model_) named.tokenizer = TokenizerSpec::sentencepiece(*model_);
  if (codes_) {
    named.tokenizer =
        TokenizerSpec::bpe_codes(kind_ == "fastbpe" ? Subwords::fastbpe : Subwords::subword_nmt, *codes_);
    named.tokenizer.separator = separator_;
  }
  if (vocabulary_ && merges_) {
    named.tokenizer = TokenizerSpec::byte_level(*vocabulary_, *merges_);
    named.vocabulary = own_vocabulary(named.tokenizer);
  }
  if (folder_) {
    if (!std::filesystem::is_directory(*folder_))
      throw Error(*folder_, "there is no such folder", Hint{"download the model first"});
    std::optional<HuggingFaceText> found = read_huggingface_text(*folder_);
    if (!found)
      throw Error(*folder_, "it holds neither vocab.json, tokenizer.json nor a SentencePiece model");
    named.vocabulary = std::move(side == Side::source ? found->text.source : found->text.target);
    named.tokenizer = named.vocabulary->tokenizer;
  }
  if (named.tokenizer.subwords != Subwords::none && lacks_files(named.tokenizer))
    throw Error(fmt::format("--bpe {} does not go with the files of {}", kind_, describe(named.tokenizer)));
  return named;
}

TokenizerSpec TextOptions::choose(const TokenizerSpec& travelled, const TokenizerSpec& named,
                                  std::string_view language) const {
  TokenizerSpec chosen = decides_subwords() ? named : travelled;
  if (kind_ != "none" && words_.empty()) chosen.moses = travelled.moses;
  if (words_ == "space") chosen.moses.reset();
  // Languages may share a dictionary, but Moses has rules for each.
  if (chosen.moses && !language.empty() && language != chosen.moses->language)
    chosen.moses = {std::string(language), chosen.moses->splits_dashes, chosen.moses->escapes};
  if (words_ != "moses") return chosen;

  chosen.moses = {std::string(language.empty() ? "en" : language), !keeps_dashes_, !keeps_marks_};
  if (prefixes_) {
    chosen.moses->prefixes = read_prefixes(*prefixes_, chosen.moses->language);
  } else if (travelled.moses && travelled.moses->language == chosen.moses->language) {
    chosen.moses->prefixes = travelled.moses->prefixes;
  }
  return chosen;
}

std::string TextOptions::language_of(Side side) const {
  const Value settings = in_.options().settings("task");
  return std::string(settings[side == Side::source ? "source_lang" : "target_lang"].text().value_or(""));
}

TokenizerSpec TextOptions::choose_for(const Dictionary& dictionary, Side side) const {
  const TokenizerSpec& travelled = dictionary.vocabulary().tokenizer;
  const TokenizerSpec flagged = named(side).tokenizer;
  if (side == Side::source) check_same_subwords(flagged, travelled);
  return choose(travelled, flagged, language_of(side));
}

bool TextOptions::lacks_files(const TokenizerSpec& chosen) const {
  return !kind_.empty() && kind_of(chosen.subwords) != (kind_ == "fastbpe" ? "subword_nmt" : kind_);
}

TextCodec TextOptions::codec(const Dictionary& dictionary, Side side) const {
  const TokenizerSpec chosen = choose_for(dictionary, side);
  if (lacks_files(chosen)) throw Error(fmt::format("--bpe {} needs {}", kind_, files_of(kind_)));
  TextCodec codec(chosen, decides_subwords() ? TextCodec::Choice::flags : TextCodec::Choice::travelled,
                  &dictionary);
  if (side == Side::target) return codec;

  const TokenizerSpec& travelled = dictionary.vocabulary().tokenizer;
  if (decides_subwords() && chosen.files != travelled.files) check_pieces(dictionary, codec.tokenizer());
  if (chosen.moses && !travelled.moses && !prefixes_)
    note("Moses' full lists of abbreviations are not built in; --moses-prefixes names them");
  return codec;
}

ModelText TextOptions::model_text(const Task& task) const {
  ModelText text{task.source_dictionary().vocabulary(), task.target_dictionary().vocabulary()};
  text.source.tokenizer = choose_for(task.source_dictionary(), Side::source);
  text.target.tokenizer = choose_for(task.target_dictionary(), Side::target);
  report_kind_without_files(text.source.tokenizer);
  if (decides_subwords()) check_pieces(task.source_dictionary(), Tokenizer(text.source.tokenizer));
  return text;
}

void TextOptions::report_kind_without_files(const TokenizerSpec& chosen) const {
  in_.options().report_idle(lacks_files(chosen), "without " + files_of(kind_), {"bpe"});
}

void TextOptions::report_idle(bool are_idle, std::string_view when) const {
  in_.options().report_idle(are_idle, when,
                            {"tokenizer", "bpe", "sentencepiece-model", "bpe-codes", "gpt2-encoder-json",
                             "gpt2-vocab-bpe", "hf-tokenizer"});
}

}  // namespace ckpt::train
