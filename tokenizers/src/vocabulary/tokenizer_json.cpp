#include "vocabulary/tokenizer_json.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "support/libcrypto.h"
#include "support/strings.h"
#include "vocabulary/bpe_codes.h"
#include "vocabulary/byte_pair_rules.h"
#include "vocabulary/json_file.h"
#include "vocabulary/sentencepiece_file.h"

namespace ckpt {
namespace {

std::string to_base64(const std::string& bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

class TokenizerJsonWriter {
 public:
  TokenizerJsonWriter(const Vocabulary& vocabulary, std::vector<std::string>& warnings)
      : spec_(vocabulary.tokenizer), symbols_(symbols_for_huggingface(vocabulary)), warnings_(warnings) {
    for (std::size_t id = 0; id < symbols_.size(); ++id) ids_[symbols_[id]] = id;
  }

  std::string write(const SentenceFormat& format) {
    for (const std::string& symbol : symbols_)
      if (is_control_symbol(symbol)) add_token(symbol, symbol == "<mask>", false);
    switch (spec_.subwords) {
      case Subwords::none: describe_words(); break;
      case Subwords::sentencepiece: describe_sentencepiece(SentencePieceFile::read(spec_)); break;
      case Subwords::byte_level: describe_byte_pairs(BytePairRules::read(spec_)); break;
      default: describe_codes(BpeCodes::read(TokenizerFiles{spec_.files}.at(spec_.model_file)));
    }
    describe_format(format);
    return json_.dump(-1, ' ', false, TokenizerJson::error_handler_t::replace);
  }

 private:
  void add_token(const std::string& symbol, bool takes_space_before, bool takes_space_after) {
    json_["added_tokens"].push_back({{"id", ids_.at(symbol)},
                                     {"content", symbol},
                                     {"special", is_control_symbol(symbol)},
                                     {"lstrip", takes_space_before},
                                     {"rstrip", takes_space_after},
                                     {"single_word", false},
                                     {"normalized", false}});
  }

  void describe_words() {
    json_["pre_tokenizer"] = {{"type", "WhitespaceSplit"}};
    json_["model"] = {{"type", "WordLevel"}, {"vocab", ids_}, {"unk_token", "<unk>"}};
  }

  /// A merge works on ids, so a piece that the dictionary lacks needs one all the same.
  void describe_merges(const MergeList& merges) {
    std::map<std::string, std::size_t> ids = ids_;
    std::size_t next_id = symbols_.size();
    TokenizerJson list = TokenizerJson::array();
    for (const auto& [left, right] : merges) {
      for (const std::string& piece : {left, right, left + right})
        next_id += ids.emplace(piece, next_id).second;
      list.push_back(TokenizerJson::array({left, right}));
    }
    json_["model"] = {{"type", "BPE"}, {"vocab", ids}, {"merges", list}};
    if (ids.contains("<unk>")) json_["model"]["unk_token"] = "<unk>";
    if (next_id == symbols_.size()) return;
    warnings_.push_back(coded(
        "tokenizer_differs",
        fmt::format("the dictionary lacks {} of the tokenizer. ckpt reads those as <unk>; transformers gives "
                    "them ids from "
                    "{} on, for which the model has no row",
                    format_count(next_id - symbols_.size(), "piece"), symbols_.size())));
  }

  void describe_byte_pairs(const BytePairRules& rules) {
    std::map<std::int32_t, MergeList::value_type> by_rank;
    for (const auto& [pair, merge] : rules.merges)
      by_rank[merge.rank] = {rules.symbols[pair >> 32U], rules.symbols[pair & 0xffffffffU]};
    MergeList merges;
    for (auto& entry : by_rank) merges.push_back(std::move(entry.second));
    describe_merges(merges);
    for (const AddedToken& token : rules.specials)
      if (ids_.contains(token.content) && !is_control_symbol(token.content))
        add_token(token.content, token.takes_space_before, token.takes_space_after);
    json_["pre_tokenizer"] = json_["decoder"] = {{"type", "ByteLevel"},
                                                 {"add_prefix_space", rules.adds_leading_space},
                                                 {"trim_offsets", true},
                                                 {"use_regex", true}};
  }

  void describe_codes(const BpeCodes& codes) {
    describe_merges(codes.merges);
    json_["model"]["end_of_word_suffix"] = BpeCodes::end_of_word;
    json_["pre_tokenizer"] = {{"type", "WhitespaceSplit"}};
    json_["decoder"] = {{"type", "BPEDecoder"}, {"suffix", BpeCodes::end_of_word}};
  }

  void describe_unigram(const SentencePieceFile& model) {
    WordMap<float> scores;
    for (const auto& piece : model.pieces)
      if (!is_control_symbol(piece.text)) scores.emplace(piece.text, piece.score);
    // Text that spells any other symbol is cut as if that were not there.
    const float lowest = std::ranges::min(model.pieces, {}, &SentencePieceFile::Piece::score).score;
    TokenizerJson vocabulary = TokenizerJson::array();
    for (const std::string& symbol : symbols_) {
      const auto entry = scores.extract(symbol);
      vocabulary.push_back(TokenizerJson::array({symbol, entry ? entry.mapped() : 16 * lowest}));
    }
    json_["model"] = {{"type", "Unigram"}, {"vocab", vocabulary}, {"unk_id", id_of("<unk>")}};
    if (scores.empty()) return;
    warnings_.push_back(
        coded("tokenizer_differs", fmt::format("the dictionary lacks {} of the tokenizer. ckpt reads those "
                                               "as <unk>; transformers cuts them further",
                                               format_count(scores.size(), "piece"))));
  }

  void describe_sentencepiece(const SentencePieceFile& model) {
    if (model.algorithm == SentencePieceFile::Algorithm::unigram) {
      describe_unigram(model);
    } else {
      describe_merges(merges_of_pieces(model.pieces));
      json_["model"]["fuse_unk"] = true;
    }
    json_["model"]["byte_fallback"] = model.falls_back_to_bytes;
    for (const auto& piece : model.pieces)
      if (piece.kind == SentencePieceFile::Piece::Kind::user_defined && ids_.contains(piece.text) &&
          !is_control_symbol(piece.text))
        add_token(piece.text, false, false);
    if (!model.character_map.empty())
      json_["normalizer"] = {{"type", "Precompiled"},
                             {"precompiled_charsmap", to_base64(model.character_map)}};
    const TokenizerJson marks_spaces{{"type", "Metaspace"},
                                     {"replacement", SentencePieceFile::space},
                                     {"prepend_scheme", model.adds_leading_space ? "always" : "never"}};
    json_["pre_tokenizer"] = json_["decoder"] = marks_spaces;
    if (model.merges_spaces && model.adds_leading_space)
      json_["pre_tokenizer"] = {{"type", "Sequence"},
                                {"pretokenizers", {{{"type", "WhitespaceSplit"}}, marks_spaces}}};
    if (model.falls_back_to_bytes)
      json_["decoder"] = {{"type", "Sequence"}, {"decoders", {{{"type", "ByteFallback"}}, marks_spaces}}};
  }

  std::size_t id_of(const std::string& symbol) const {
    const auto found = ids_.find(symbol);
    if (found == ids_.end()) throw Error(fmt::format("its vocabulary lacks {}", printable(symbol)));
    return found->second;
  }

  void describe_format(const SentenceFormat& format) {
    TokenizerJson steps = TokenizerJson::array();
    TokenizerJson tokens = TokenizerJson::object();
    const auto add_symbols = [&](const std::vector<std::string>& symbols) {
      for (const std::string& symbol : symbols) {
        const bool is_respelt = symbol == "</s>" && !ids_.contains(symbol);
        const std::string name = is_respelt ? "<|endoftext|>" : transformers_spelling(symbol);
        steps.push_back({{"SpecialToken", {{"id", name}, {"type_id", 0}}}});
        tokens[name] = {{"id", name}, {"ids", {id_of(name)}}, {"tokens", {name}}};
      }
    };
    const auto add_sentence = [&](const std::vector<std::string>& before, const char* name) {
      add_symbols(before);
      steps.push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
      add_symbols(format.suffix);
      return steps;
    };
    const TokenizerJson single = add_sentence(format.prefix, "A");
    const TokenizerJson pair = add_sentence(format.separator, "B");
    json_["post_processor"] = {
        {"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", tokens}};
  }

  const TokenizerSpec& spec_;
  std::vector<std::string> symbols_;
  std::map<std::string, std::size_t> ids_;
  std::vector<std::string>& warnings_;
  TokenizerJson json_{{"version", "1.0"},      {"added_tokens", TokenizerJson::array()},
                      {"truncation", nullptr}, {"padding", nullptr},
                      {"normalizer", nullptr}, {"decoder", nullptr}};
};

}  // namespace

bool is_control_symbol(std::string_view symbol) {
  return is_one_of(symbol, {"<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"}) ||
         !language_of(fairseq_spelling(symbol)).empty();
}

std::vector<std::string> huggingface_spellings(const Vocabulary& vocabulary) {
  std::vector<std::string> spellings = vocabulary.symbols;
  std::ranges::transform(spellings, spellings.begin(), transformers_spelling);
  if (vocabulary.tokenizer.subwords != Subwords::byte_level) return spellings;
  const BytePairRules rules = BytePairRules::read(vocabulary.tokenizer);
  if (rules.numbers_like_a_dictionary()) return spellings;
  for (std::string& spelling : spellings) {
    const auto id = parse_integer(spelling);
    if (id && *id >= 0 && *id < std::ssize(rules.symbols)) spelling = rules.symbols[*id];
  }
  if (rules.end_of_text) spellings[2] = rules.symbols[*rules.end_of_text];
  return spellings;
}

std::vector<std::string> symbols_for_huggingface(const Vocabulary& vocabulary) {
  const TokenizerSpec& tokenizer = vocabulary.tokenizer;
  const bool has_codes =
      tokenizer.subwords == Subwords::subword_nmt || tokenizer.subwords == Subwords::fastbpe;
  const std::vector<std::int32_t> ids = vocabulary.huggingface_ids();
  std::vector<std::string> symbols(std::ranges::max(ids) + 1);
  for (auto id = ids.begin(); std::string& symbol : huggingface_spellings(vocabulary)) {
    // transformers marks the end of a word, where these tools mark that it goes on.
    if (has_codes && symbol.ends_with(tokenizer.separator) && symbol != tokenizer.separator) {
      symbol.resize(symbol.size() - tokenizer.separator.size());
    } else if (has_codes && !is_control_symbol(symbol)) {
      symbol += BpeCodes::end_of_word;
    }
    if (*id != Vocabulary::absent) symbols[*id] = std::move(symbol);
    ++id;
  }
  return symbols;
}

std::string tokenizer_json(const Vocabulary& vocabulary, const SentenceFormat& format,
                           std::vector<std::string>& warnings) {
  return TokenizerJsonWriter(vocabulary, warnings).write(format);
}

}  // namespace ckpt
