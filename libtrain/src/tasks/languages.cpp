#include "tasks/languages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "io/text_file.h"
#include "tokenizers/words.h"

namespace ckpt::train {
namespace {

using Names = std::vector<std::string>;

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '-' ||
         letter == '.' || letter == '+';
}

/// Drops blanks around names and empty names, and refuses any that would shift or garble a token.
Names cleaned(const Names& raw) {
  Names names;
  for (const std::string& entry : raw) {
    const std::string name(trimmed(entry));
    if (name.empty()) continue;
    if (!std::ranges::all_of(name, is_name_letter))
      throw Error(fmt::format("'{}' is not a language name; put commas or line breaks between names",
                              printable(name.substr(0, 60))));
    if (std::ranges::count(names, name)) throw Error(fmt::format("'{}' is listed twice", name));
    names.push_back(name);
  }
  return names;
}

Names read_names(const std::filesystem::path& path) {
  Names names;
  read_lines(path, [&](std::string_view line, std::int64_t) {
    std::ranges::move(texts_in(line), std::back_inserter(names));
  });
  names = blaming(path, [&] { return cleaned(names); });
  if (names.empty()) throw Error(path, "it lists no language");
  return names;
}

std::vector<LanguagePair> parse_pairs(const Names& given) {
  const bool is_file = given.size() == 1 && std::filesystem::is_regular_file(given.front());
  std::vector<LanguagePair> pairs;
  if (!is_file && given.size() == 1 && given.front().find('/') != std::string::npos)
    throw Error(given.front(), "there is no such list of language pairs");
  for (const std::string& name : is_file ? read_names(given.front()) : cleaned(given)) {
    const auto pair = LanguagePair::named(name);
    if (!pair)
      throw Error(fmt::format("{}: '{}' is neither a pair such as de-en nor a file",
                              is_file ? given.front() : "--lang-pairs", name));
    pairs.push_back(*pair);
  }
  return pairs;
}

Names sorted_languages(const std::vector<LanguagePair>& pairs) {
  std::set<std::string> languages;
  for (const LanguagePair& pair : pairs) languages.insert({pair.source, pair.target});
  return {languages.begin(), languages.end()};
}

/// Empty if the checkpoint does not say, or names a file that is gone.
Names stored_languages(const StoredSettings& stored) {
  const Value settings = stored.values;
  if (!settings["langs"].is_none()) return texts_in(settings["langs"]);
  if (const auto file = settings["lang_dict"].text())
    return std::filesystem::is_regular_file(*file) ? read_names(*file) : Names();
  return sorted_languages(parse_pairs(texts_in(settings["lang_pairs"])));
}

}  // namespace

std::vector<LanguagePair> resolve_pairs(const LanguageOptions& options) { return parse_pairs(options.pairs); }

Names resolve_languages(const LanguageOptions& options, const std::vector<LanguagePair>& pairs) {
  if (options.language_file && !options.languages.empty())
    throw Error("give --langs or --lang-dict, not both");
  const StoredSettings& checkpoint = options.in.options().stored();
  Names given = options.language_file ? read_names(*options.language_file) : cleaned(options.languages);
  Names stored = blaming(checkpoint.file, [&] { return stored_languages(checkpoint); });

  if (given.empty()) {
    if (!stored.empty()) return stored;
    if (const auto* file = checkpoint.values.find("lang_dict"); file && file->text())
      throw Error(checkpoint.file,
                  fmt::format("its languages were listed in {}, which is not here; give that "
                              "list with --lang-dict or --langs",
                              repr(*file)));
    return sorted_languages(pairs);
  }
  // Languages may be added at the end, where they move no other token.
  if (std::ranges::mismatch(stored, given).in1 != stored.end())
    throw Error(
        checkpoint.file,
        fmt::format("it was trained with the languages {}, in this order, but {} gives {}. Leave the flag "
                    "out, or change the setting on purpose with --model-overrides",
                    fmt::join(stored, ","), options.language_file ? "--lang-dict" : "--langs",
                    fmt::join(given, ",")));
  return given;
}

}  // namespace ckpt::train
