#include "text/subwords.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sentencepiece_processor.h>

#include <functional>

#include "ckpt/error.h"
#include "support/strings.h"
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

}  // namespace

std::function<std::unique_ptr<SubwordModel>()> configure_subwords(const OptionGroup& in) {
  const std::string kind = in.choice("bpe", "", {"sentencepiece"}, "cuts raw text into subwords");
  const auto model = in.text("sentencepiece-model", "the SentencePiece model to apply; implies --bpe");
  in.unsupported({"tokenizer"}, "space", "tokenise the text beforehand");
  if (!kind.empty() && !model) throw Error("--bpe sentencepiece needs --sentencepiece-model");
  return [model] { return model ? std::make_unique<SentencePiece>(*model) : nullptr; };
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
