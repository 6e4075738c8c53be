#include "io/text_file.h"
#include "tokenizer/moses.h"

namespace ckpt {
namespace {

// Moses has a long list for each of 40 languages, which MosesOptions::prefixes takes. These are the cases
// that running text is full of. One with a stop inside it, such as `e.g`, needs no entry.
constexpr std::string_view titles =
    "Dr Prof Mr Mrs Ms St Sr Rev Gen Gov Sen Rep Col Capt Lt Sgt Corp Bros Nr v vs";
constexpr std::string_view english_months = "Jan Feb Mar Apr Jun Jul Aug Sep Oct Nov Dec";
constexpr std::string_view german =
    "II III IV VI VII VIII IX Art bzw ca Chr Co etc evtl ggf Mio Mrd sog Std usw vgl";
constexpr std::string_view french = "MM art av cf chap env etc ex fig pp vol vs";

}  // namespace

WordMap<Abbreviation> nonbreaking_prefixes(const MosesOptions& options) {
  WordMap<Abbreviation> prefixes;
  for_each_line(options.prefixes, [&](std::string_view line, bool) {
    const std::vector<std::string> words = split_words(line);
    if (words.empty() || words.front().starts_with('#')) return;
    if (words.back() == "#NUMERIC_ONLY#") prefixes[words.front()] = Abbreviation::before_number;
    if (words.size() == 1) prefixes.emplace(words.front(), Abbreviation::always);
  });
  if (!options.prefixes.empty()) return prefixes;

  const auto add = [&](std::string_view list, Abbreviation kind = Abbreviation::always) {
    for_each_word(list, [&](std::string_view word) { prefixes.emplace(word, kind); });
  };
  const bool is_german = options.language == "de";
  const bool is_french = options.language == "fr";
  for (char initial = 'A'; initial <= 'Z'; ++initial) add({&initial, 1});
  for (char initial = is_french ? 'b' : 'a'; (is_german || is_french) && initial <= 'z'; ++initial)
    add({&initial, 1});
  for (int ordinal = 1; is_german && ordinal < 100; ++ordinal) add(std::to_string(ordinal));
  if (!is_french) add(titles);
  add(is_german ? german : is_french ? french : english_months);
  add("No Art pp", Abbreviation::before_number);
  return prefixes;
}

}  // namespace ckpt
