#include "text/subwords.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sentencepiece_processor.h>

#include <functional>

#include "ckpt/error.h"
#include "support/strings.h"
#include "text/byte_pairs.h"
#include "text/words.h"

namespace ckpt::train {
namespace {

/// Joins pieces in which `marker` stands for the space between words.
std::string join_at(std::string_view marker, std::string_view pieces) {
  return std::string(trimmed(replace_all(replace_all(pieces, " ", ""), marker, " ")));
}

/// Joins pieces in which `marker` means that the word goes on.
std::string join_across(std::string_view marker, std::string_view pieces) {
  return std::string(trimmed(replace_all(std::string(pieces) + ' ', marker, "")));
}

class SentencePiece : public SubwordModel {
 public:
  explicit SentencePiece(const std::filesystem::path& path) {
    if (!is_regular_file(path)) throw Error(path, "there is no such SentencePiece model");
    if (!processor_.Load(path.string()).ok())
      throw Error(path, "this is not a SentencePiece model; give the .model file that spm_train wrote");
  }

  std::string encode(std::string_view line) const override {
    return fmt::to_string(fmt::join(processor_.EncodeAsPieces(line), " "));
  }

  std::string decode(std::string_view pieces) const override { return join_at("\u2581", pieces); }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

struct SubwordOptions {
  OptionGroup in;
  std::string kind = in.choice("bpe", "", {"sentencepiece", "gpt2"}, "cuts raw text into subwords");
  std::optional<std::string> model =
      in.text("sentencepiece-model", "the SentencePiece model to apply; implies --bpe");
  std::optional<std::string> vocabulary =
      in.text("gpt2-encoder-json", "encoder.json or vocab.json of a byte-level BPE; implies --bpe");
  std::optional<std::string> merges = in.text("gpt2-vocab-bpe", "its vocab.bpe or merges.txt");
  std::optional<std::string> folder = in.text(
      "hf-tokenizer", "a Hugging Face folder with a byte-level BPE, such as RoBERTa's; implies --bpe");

  void check() const {
    if ((model && (vocabulary || folder)) || (vocabulary && folder))
      throw Error("give only one of --sentencepiece-model, --gpt2-encoder-json and --hf-tokenizer");
    if (kind == "sentencepiece" && !model) throw Error("--bpe sentencepiece needs --sentencepiece-model");
    if (vocabulary.has_value() != merges.has_value() || (kind == "gpt2" && !vocabulary && !folder))
      throw Error("--bpe gpt2 needs both --gpt2-encoder-json and --gpt2-vocab-bpe, or else --hf-tokenizer");
  }

  std::unique_ptr<SubwordModel> load() const {
    if (model) return std::make_unique<SentencePiece>(*model);
    if (folder) return make_byte_pair_model(BytePairRules::read_folder(*folder));
    if (vocabulary && merges) return make_byte_pair_model(BytePairRules::read(*vocabulary, *merges));
    return nullptr;
  }
};

}  // namespace

void check_pieces(const Dictionary& dictionary, const SubwordModel& subwords) {
  Token known = 0;
  Token foreign = 0;
  for (Token token = special_token_count; token < dictionary.size(); ++token)
    if (!dictionary.is_filler(token)) ++(subwords.knows(dictionary.symbol(token)) ? known : foreign);
  if (foreign > known) {
    throw Error(fmt::format(
        "only {} of the dictionary's {} words are pieces of this BPE. fairseq's dict.txt of numbers goes "
        "with GPT-2's encoder.json, and RoBERTa's vocab.json with the dictionary that preprocess writes",
        known, known + foreign));
  }
}

SubwordLoader configure_subwords(const OptionGroup& in) {
  const SubwordOptions options{in};
  in.unsupported({"tokenizer"}, "space", "tokenise the text beforehand, or see --hf-tokenizer");
  options.check();
  return [options] { return options.load(); };
}

void report_idle_subwords(const Options& options, bool are_idle, std::string_view when) {
  options.report_idle(are_idle, when,
                      {"bpe", "sentencepiece-model", "gpt2-encoder-json", "gpt2-vocab-bpe", "hf-tokenizer"});
}

PostProcess configure_post_process(const OptionGroup& in, std::string_view names, std::string_view help) {
  const std::string style = in.text_or(names, "subword_nmt", help).value_or("none");
  if (style == "none") return {};
  if (style == "subword_nmt" || style == "@@ ") return std::bind_front(join_across, "@@ ");
  if (style == "@@") return std::bind_front(join_across, "@@");
  if (style == "sentencepiece") return std::bind_front(join_at, "\u2581");
  if (style == "wordpiece") return std::bind_front(join_at, "_");
  if (style == "letter") return std::bind_front(join_at, "|");
  if (style == "_EOW") return std::bind_front(join_at, "_EOW");
  throw Error(
      fmt::format("--{}: '{}' is not one of subword_nmt, sentencepiece, wordpiece, letter, _EOW, none",
                  split(names, "|").front(), style));
}

}  // namespace ckpt::train
