#include "models/generation.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/strings.h"

namespace ckpt {
namespace {

/// The keys that bear on what transformers generates, with the values that change nothing.
const Dict& honoured_keys() {
  static const Dict keys{{"num_beams", 1},
                         {"length_penalty", 1.0},
                         {"early_stopping", false},
                         {"min_length", 0},
                         {"min_new_tokens", {}},
                         {"max_length", {}},
                         {"max_new_tokens", {}},
                         {"no_repeat_ngram_size", 0},
                         {"do_sample", false},
                         {"temperature", 1.0},
                         {"top_k", 50},
                         {"top_p", 1.0},
                         {"forced_bos_token_id", {}},
                         {"forced_eos_token_id", {}}};
  return keys;
}

const Dict& foreign_keys() {
  static const Dict keys{{"repetition_penalty", 1.0},
                         {"encoder_repetition_penalty", 1.0},
                         {"encoder_no_repeat_ngram_size", 0},
                         {"num_beam_groups", 1},
                         {"penalty_alpha", {}},
                         {"typical_p", 1.0},
                         {"min_p", {}},
                         {"epsilon_cutoff", 0.0},
                         {"eta_cutoff", 0.0},
                         {"bad_words_ids", {}},
                         {"suppress_tokens", {}},
                         {"begin_suppress_tokens", {}},
                         {"force_words_ids", {}},
                         {"sequence_bias", {}},
                         {"stop_strings", {}},
                         {"guidance_scale", {}},
                         {"exponential_decay_length_penalty", {}}};
  return keys;
}

/// The entries of `config` that depart from these.
Dict departures_from(const Dict& usual, const Value& config) {
  Dict found;
  for (const auto& [key, neutral] : usual.entries) {
    const Value value = config[*key.text()];
    const bool is_neutral =
        value.number() ? value.number() == neutral.number() : repr(value) == repr(neutral);
    if (!value.is_none() && !is_neutral) found.set(*key.text(), value);
  }
  return found;
}

std::int64_t fairseq_id(std::int64_t id, const SpecialIds& specials) {
  if (const auto* special = std::ranges::find(specials, id); special != specials.end())
    return special - specials.begin();
  return id + std::ranges::count_if(
                  specials, [&](std::int32_t other) { return other > id || other == Vocabulary::absent; });
}

Value huggingface_id(const Mapping& mapping, const std::string& symbol) {
  if (symbol == "</s>") return mapping.specials[1][eos_id];
  if (!mapping.text) return {};
  const Vocabulary& vocabulary = mapping.text->target;
  const auto found = std::ranges::find(vocabulary.symbols, symbol);
  if (found == vocabulary.symbols.end()) return {};
  return vocabulary.huggingface_ids().at(static_cast<std::size_t>(found - vocabulary.symbols.begin()));
}

/// transformers counts the decoder's start token, or a prompt, in `min_length` and `max_length`.
void translate_lengths(const Value& stated, bool is_language_model, Dict& defaults) {
  constexpr std::int64_t usual_new_tokens = 20;
  const auto less_start = [&](const char* key) {
    return std::max<std::int64_t>(stated[key].integer().value_or(0), 1) - 1;
  };
  defaults.set("min_len", stated["min_new_tokens"].integer().value_or(less_start("min_length")));
  if (stated["max_new_tokens"].integer() || !stated["max_length"].integer()) {
    defaults.set("max_new_tokens", stated["max_new_tokens"].integer().value_or(usual_new_tokens));
  } else {
    defaults.set(is_language_model ? "max_len_b" : "max_new_tokens", less_start("max_length"));
  }
}

}  // namespace

void generation_to_fairseq(Mapping& mapping, const Family& family, const Value& config) {
  const SpecialIds& specials = mapping.specials[1];
  const bool is_language_model = family.structure == Structure::decoder;
  const Value stated = departures_from(honoured_keys(), config);
  Dict defaults{{"beam", stated["num_beams"].integer().value_or(1)},
                {"lenpen", stated["length_penalty"].number().value_or(1)},
                {"early_stopping", stated["early_stopping"].boolean() == true},
                {"no_repeat_ngram_size", stated["no_repeat_ngram_size"].integer().value_or(0)},
                {"forced_eos", !stated["forced_eos_token_id"].is_none()}};
  translate_lengths(stated, is_language_model, defaults);
  if (is_language_model) defaults.set("start_token", -1);
  // A language's token is for --target-lang to choose.
  if (const auto first = stated["forced_bos_token_id"].integer(); first && mapping.languages.empty())
    defaults.set("forced_bos", fairseq_id(*first, specials));
  if (stated["do_sample"].boolean() == true) {
    defaults.set("sampling", true);
    defaults.set("temperature", stated["temperature"].number().value_or(1));
    defaults.set("sampling_topk", stated["top_k"].integer().value_or(50));
    defaults.set("sampling_topp", stated["top_p"].number().value_or(-1));
  }

  // The search refuses these by name. Training and scoring have no need of them.
  const Dict foreign = departures_from(foreign_keys(), config);
  for (const auto& [key, value] : foreign.entries) {
    stated.dict()->set(*key.text(), value);
    const std::string padding = fmt::format("[{}]", specials[pad_id]);
    if (is_one_of(repr(value), {"[]", padding, '[' + padding + ']'})) continue;  // no search writes padding
    defaults.set(*key.text(), value);
    mapping.warn(
        "generation_setting",
        fmt::format(
            "its generation setting {} = {} cannot be honoured, so generating with its defaults is refused",
            *key.text(), repr(value, 40)));
  }
  mapping.set({{"generation_defaults", std::move(defaults)}, {"huggingface_generation", stated}});
}

Dict generation_from_fairseq(Mapping& mapping, const Family& family, const Framing& framing) {
  const SpecialIds& specials = mapping.specials[1];
  const auto id_of = [&](Special special) {
    return specials.at(special) < 0 ? Value() : Value(specials.at(special));
  };
  const bool is_language_model = family.structure == Structure::decoder;
  Dict config{{"bos_token_id", is_language_model && specials[bos_id] < 0 ? id_of(eos_id) : id_of(bos_id)},
              {"pad_token_id", id_of(pad_id)},
              {"eos_token_id", id_of(eos_id)}};
  if (family.structure == Structure::encoder_decoder)
    config.set("decoder_start_token_id", family.positions == Positions::marian_sinusoids
                                             ? id_of(pad_id)
                                             : huggingface_id(mapping, framing.decoder_start));
  mapping.set(config);

  // fairseq's search writes up to 200 tokens between the first and </s>.
  const Value own = mapping.new_settings;
  const std::int64_t positions =
      own[is_language_model ? "n_positions" : "max_position_embeddings"].integer().value_or(0);
  const std::int64_t longest = std::min<std::int64_t>(202, is_language_model ? positions : positions + 1);
  const Value defaults = mapping.settings["generation_defaults"];
  if (const Value stated = mapping.settings["huggingface_generation"]; stated.dict()) {
    for (const auto& [key, value] : stated.dict()->entries) config.entries.emplace_back(key, value);
    if (defaults["forced_bos"].is_none()) config.erase("forced_bos_token_id");
    if (defaults["max_new_tokens"].is_none() && defaults["max_len_b"].is_none())
      config.set("max_length", longest);
  } else {
    config.entries.insert(config.entries.end(), {{"num_beams", 5},
                                                 {"early_stopping", true},
                                                 {"min_new_tokens", 1},
                                                 {"max_length", longest},
                                                 {"forced_eos_token_id", id_of(eos_id)}});
    if (is_language_model) config.erase("min_new_tokens");  // fairseq's least length counts the prompt
    if (specials[pad_id] >= 0) config.set("suppress_tokens", make_list({id_of(pad_id)}));
  }
  if (framing.forced_first) config.set("forced_bos_token_id", huggingface_id(mapping, *framing.forced_first));
  std::erase_if(config.entries, [](const Dict::Entry& entry) { return entry.second.is_none(); });
  return config;
}

}  // namespace ckpt
