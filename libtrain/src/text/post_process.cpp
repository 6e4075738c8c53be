#include "text/post_process.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "support/strings.h"
#include "tokenizers/words.h"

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

}  // namespace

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
