#include "data/masking.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "ckpt/error.h"
#include "tokenizers/huggingface.h"

namespace ckpt::train {
namespace {

std::vector<double> replacement_shares(const Dictionary& dictionary, bool by_frequency) {
  std::vector<double> weights(dictionary.size());
  for (Token token = special_token_count; token < dictionary.size(); ++token)
    weights[token] = by_frequency ? std::max(static_cast<double>(dictionary.count(token)), 0.0) : 1;
  if (std::ranges::max(weights) == 0)
    throw Error("--freq-weighted-replacement needs counts in the dictionary, and all of these are 0");
  // fairseq counts the <mask> that it adds as seen once.
  if (by_frequency) ++weights[*dictionary.find(mask_symbol)];

  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return cumulative_shares(weights);
}

std::vector<bool> word_starts(const Dictionary& dictionary) {
  std::vector<bool> starts(dictionary.size());
  const std::vector<std::string> spellings = huggingface_spellings(dictionary.vocabulary());
  bool has_marks = false;
  for (Token token = 0; token < dictionary.size(); ++token) {
    const std::string& symbol = spellings[token];
    // How GPT-2 and SentencePiece spell the space before a word.
    const bool is_marked = symbol.starts_with("\u0120") || symbol.starts_with("\u2581");
    has_marks |= is_marked;
    starts[token] =
        is_marked || token < special_token_count || dictionary.is_filler(token) || symbol == mask_symbol;
  }
  if (!has_marks)
    throw Error(
        "--mask-whole-words needs a dictionary that spells out GPT-2's or SentencePiece's pieces, and no "
        "symbol of this one starts with \u0120 or \u2581");
  return starts;
}

}  // namespace

Masker::Masker(const MaskSpec& spec, const Dictionary& dictionary)
    : spec_(spec), mask_token_(*dictionary.find(mask_symbol)) {
  if (spec.random_chance > 0) replacements_ = replacement_shares(dictionary, spec.draws_by_frequency);
  if (spec.covers_whole_words) starts_word_ = word_starts(dictionary);
}

std::vector<Masker::Fate> Masker::choose_spans(std::int64_t units, NumpyRandom& random) const {
  const auto span = static_cast<double>(spec_.span);
  const auto count =
      static_cast<std::int64_t>(spec_.chance * static_cast<double>(units) / span + random.uniform());
  std::vector<Fate> fates(units, Fate::unchosen);
  for (const std::int64_t start : random.choose(units, count)) {
    const double length = spec_.span_deviation > 0 ? span + spec_.span_deviation * random.normal() : span;
    std::fill_n(fates.begin() + start, std::clamp<std::int64_t>(std::llrint(length), 0, units - start),
                Fate::hidden);
  }
  return fates;
}

void Masker::draw_exceptions(std::vector<Fate>& fates, NumpyRandom& random) const {
  // A number is drawn for every unit, chosen or not.
  const auto turn = [&](Fate from, Fate into, double chance) {
    for (Fate& fate : fates)
      if (random.uniform() < chance && fate == from) fate = into;
  };
  const double either = spec_.random_chance + spec_.keep_chance;
  turn(Fate::hidden, spec_.random_chance > 0 ? Fate::replaced : Fate::kept, either);
  if (spec_.random_chance > 0 && spec_.keep_chance > 0)
    turn(Fate::replaced, Fate::kept, spec_.keep_chance / either);
}

Sample Masker::apply(std::int64_t id, const Tokens& text, NumpyRandom random) const {
  std::vector<Fate> fates =
      choose_spans(std::ranges::count_if(text, [&](Token token) { return starts_unit(token); }), random);
  draw_exceptions(fates, random);

  Sample sample{.id = id, .source = text, .target = Tokens(text.size(), pad_token)};
  std::int64_t unit = -1;
  for (std::size_t index = 0; index < text.size(); ++index) {
    unit += starts_unit(text[index]);
    if (fates[unit] != Fate::unchosen) sample.target[index] = text[index];
    if (fates[unit] == Fate::hidden) sample.source[index] = mask_token_;
    if (fates[unit] == Fate::replaced) sample.source[index] = static_cast<Token>(random.among(replacements_));
  }
  return sample;
}

Sample MaskedBlocks::read(const SampleRef& place) const {
  const Tokens text = concatenated({bos_token}, block(place));
  if (std::ranges::count(text, masker_->mask_token())) {
    const auto [file, row] = lines().locate(place.row);
    throw Error(file.index_path(),
                fmt::format("the block from line {} holds {} before any masking; take that out of the text",
                            row + 1, mask_symbol));
  }
  return masker_->apply(place.id, text, NumpyRandom::for_sample(seed_, epoch_, place.id));
}

}  // namespace ckpt::train
