#include <fmt/format.h>

#include <algorithm>

#include "ckpt/warning.h"
#include "vocabulary/added_tokens.h"
#include "vocabulary/bpe_codes.h"
#include "vocabulary/huggingface_folder.h"
#include "vocabulary/json_file.h"
#include "vocabulary/sentencepiece_file.h"
#include "vocabulary/tokenizer_json.h"

namespace ckpt {
namespace {

using SymbolList = std::vector<std::string>;

std::string json_text(const TokenizerJson& json) {
  return json.dump(2, ' ', false, TokenizerJson::error_handler_t::replace) + '\n';
}

std::string vocabulary_json(const Vocabulary& vocabulary) {
  TokenizerJson ids = TokenizerJson::object();
  for (std::size_t id = 0; const std::string& symbol : symbols_for_huggingface(vocabulary))
    ids[symbol] = id++;
  return json_text(ids);
}

/// A sentence and </s>, which is all that Marian's and FSMT's tokenizers can make.
bool is_plain(const SentenceFormat& format) {
  return format.prefix.empty() && format.suffix == SymbolList{"</s>"};
}

/// True if each token of `original` still has its id. The model may have gained rows of padding, or lost
/// <mask>.
bool keeps_ids(const Vocabulary& vocabulary, const Vocabulary& original) {
  const auto [own, theirs] = std::ranges::mismatch(vocabulary.symbols, original.symbols);
  return vocabulary.tokenizer == original.tokenizer &&
         vocabulary.huggingface_specials == original.huggingface_specials &&
         std::all_of(theirs, original.symbols.end(), [](const auto& symbol) { return symbol == "<mask>"; }) &&
         std::all_of(own, vocabulary.symbols.end(), [](const std::string& symbol) {
           return symbol.starts_with("madeupword") || symbol == "<mask>";
         });
}

/// The class that a folder's files are for, if that gives a sentence the symbols of `format`.
std::optional<std::string> original_class(const HuggingFaceText& original, const SentenceFormat& format) {
  const Vocabulary& source = original.text.source;
  const FileContents& files = source.tokenizer.files;
  if (files.contains("source.spm")) return is_plain(format) ? std::optional("MarianTokenizer") : std::nullopt;
  if (!original.languages.empty()) {
    if (files.contains("vocab.json")) return "M2M100Tokenizer";
    if (original.languages.front().size() > 5) return "NllbTokenizer";
    return format.prefix.empty() ? "MBartTokenizer" : "MBart50Tokenizer";
  }
  const bool is_byte_level = source.tokenizer.subwords == Subwords::byte_level;
  if (is_byte_level && source.huggingface_specials[0] == Vocabulary::absent)
    return format.prefix.empty() && format.suffix.empty() ? std::optional("GPT2Tokenizer") : std::nullopt;
  if (format.prefix != SymbolList{"<s>"} || format.suffix != SymbolList{"</s>"}) return std::nullopt;
  return is_byte_level ? "RobertaTokenizer" : "XLMRobertaTokenizer";
}

/// The files of the folder that the tokenizer came from, if they still describe what the model reads.
std::optional<FileContents> original_files(const ModelText& text, const SentenceFormat& format) {
  FileContents files = text.source.tokenizer.files;
  const auto original =
      text.source.tokenizer.is_from_huggingface ? huggingface_text_in({files}) : std::nullopt;
  if (!original || !keeps_ids(text.source, original->text.source) ||
      !keeps_ids(text.target, original->text.target))
    return std::nullopt;
  const std::optional<std::string> name = original_class(*original, format);
  if (!name) return std::nullopt;
  TokenizerJson settings = settings_in({files}, "tokenizer_config.json");
  settings.emplace("tokenizer_class", *name);
  if (format.max_length) settings["model_max_length"] = *format.max_length;
  files["tokenizer_config.json"] = json_text(settings);
  return files;
}

TokenizerJson special_token_settings(const Vocabulary& vocabulary, const SentenceFormat& format) {
  const SymbolList spellings = huggingface_spellings(vocabulary);
  TokenizerJson settings{{"clean_up_tokenization_spaces", false}};
  for (std::size_t id = 0; const char* key : {"bos_token", "pad_token", "eos_token", "unk_token"}) {
    if (vocabulary.huggingface_specials.at(id) != Vocabulary::absent) settings[key] = spellings[id];
    ++id;
  }
  if (std::ranges::count(spellings, "<mask>") > 0) settings["mask_token"] = "<mask>";
  if (format.max_length) settings["model_max_length"] = *format.max_length;
  return settings;
}

/// Marian's tokenizer runs SentencePiece itself, takes any numbering, and may have a target side.
FileContents marian_files(const ModelText& text, TokenizerJson settings) {
  FileContents files{{"source.spm", sentencepiece_model(text.source.tokenizer)},
                     {"target.spm", sentencepiece_model(text.target.tokenizer)},
                     {"vocab.json", vocabulary_json(text.source)}};
  const bool is_separate = text.source.symbols != text.target.symbols;
  if (is_separate) files["target_vocab.json"] = vocabulary_json(text.target);
  settings.update({{"tokenizer_class", "MarianTokenizer"}, {"separate_vocabs", is_separate}});
  files["tokenizer_config.json"] = json_text(settings);
  return files;
}

/// FSMT's tokenizer is the one that runs Moses and BPE codes.
FileContents fsmt_files(const ModelText& text, TokenizerJson settings) {
  const TokenizerSpec& source = text.source.tokenizer;
  std::string merges;
  for (const auto& [left, right] : BpeCodes::read(TokenizerFiles{source.files}.at(source.model_file)).merges)
    merges += fmt::format("{} {}\n", left, right);
  const auto language = [](const Vocabulary& side) {
    return side.tokenizer.moses.value_or(MosesOptions()).language;
  };
  settings.update({{"tokenizer_class", "FSMTTokenizer"},
                   {"langs", TokenizerJson::array({language(text.source), language(text.target)})}});
  return {{"vocab-src.json", vocabulary_json(text.source)},
          {"vocab-tgt.json", vocabulary_json(text.target)},
          {"merges.txt", merges},
          {"tokenizer_config.json", json_text(settings)}};
}

void warn_of_differences(const TokenizerSpec& tokenizer, bool runs_moses,
                         std::vector<std::string>& warnings) {
  if (tokenizer.moses && !runs_moses)
    warnings.push_back(
        coded("tokenizer_differs",
              "its tokenizer in transformers does not run Moses; apply sacremoses to the text first"));
  if (runs_moses && !(tokenizer.moses && tokenizer.moses->splits_dashes && tokenizer.moses->escapes)) {
    warnings.push_back(coded(
        "tokenizer_differs",
        "its tokenizer in transformers runs Moses with dash splits and escapes, which its training text may "
        "not have had"));
  }
  if (tokenizer.subwords == Subwords::subword_nmt &&
      BpeCodes::read(TokenizerFiles{tokenizer.files}.at(tokenizer.model_file)).has_separate_end)
    warnings.push_back(
        coded("tokenizer_differs",
              "its BPE codes are of subword-nmt's version 0.1, which transformers applies otherwise"));
  if (tokenizer.empty())
    warnings.push_back(
        coded("tokenizer_differs",
              "it was trained on text that was tokenized beforehand, and reads only such text"));
}

}  // namespace

HuggingFaceTokenizer huggingface_tokenizer(const ModelText& text, const SentenceFormat& format) {
  if (auto files = original_files(text, format)) return {std::move(*files)};

  const Subwords subwords = text.source.tokenizer.subwords;
  const bool is_translation = is_plain(format) && subwords == text.target.tokenizer.subwords;
  const bool is_fsmt = is_translation && (subwords == Subwords::subword_nmt || subwords == Subwords::fastbpe);
  HuggingFaceTokenizer result;
  warn_of_differences(text.source.tokenizer, is_fsmt, result.warnings);
  if (is_fsmt || (is_translation && subwords == Subwords::sentencepiece)) {
    result.files = (is_fsmt ? fsmt_files : marian_files)(text, special_token_settings(text.source, format));
    return result;
  }

  const auto add_side = [&](const Vocabulary& vocabulary, const std::string& folder) {
    TokenizerJson settings = special_token_settings(vocabulary, format);
    settings.update({{"tokenizer_class", "PreTrainedTokenizerFast"},
                     {"model_input_names", TokenizerJson::array({"input_ids", "attention_mask"})}});
    result.files[folder + "tokenizer.json"] = tokenizer_json(vocabulary, format, result.warnings);
    result.files[folder + "tokenizer_config.json"] = json_text(settings);
  };
  add_side(text.source, "");
  if (text.source.symbols == text.target.symbols) return result;
  add_side(text.target, "target/");
  result.warnings.push_back(
      coded("two_vocabularies", "it has two vocabularies; decode its output with the tokenizer in target/"));
  return result;
}

}  // namespace ckpt
