#include "vocabulary/tokenizer_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "ckpt/text.h"
#include "vocabulary/json_file.h"

namespace ckpt {
namespace {

constexpr int settings_version = 1;
constexpr std::array<std::string_view, 5> subword_names{"none", "sentencepiece", "byte_level", "subword_nmt",
                                                        "fastbpe"};

/// The names become those of files in an export, so none may lead out of its folder.
void check_file_name(const std::string& name) {
  if (name.empty() || name.starts_with('.') || name.find_first_of(std::string_view("/\0", 2)) != name.npos)
    throw Error(fmt::format("'{}' is not the name of a file", printable(name)));
}

void check_special_ids(const Vocabulary& vocabulary) {
  const auto& ids = vocabulary.huggingface_specials;
  const auto rows = vocabulary.size() - std::ranges::count(ids, Vocabulary::absent);
  for (const std::int32_t id : ids) {
    if (id != Vocabulary::absent && (id < 0 || id >= rows || std::ranges::count(ids, id) > 1))
      throw Error("the ids of its special tokens do not fit the dictionary");
  }
}

}  // namespace

std::string tokenizer_settings(const Vocabulary& vocabulary) {
  const TokenizerSpec& tokenizer = vocabulary.tokenizer;
  TokenizerJson settings{{"version", settings_version},
                         {"subwords", subword_names.at(static_cast<std::size_t>(tokenizer.subwords))},
                         {"files", TokenizerJson::array()},
                         {"model_file", tokenizer.model_file},
                         {"separator", tokenizer.separator},
                         {"from_huggingface", tokenizer.is_from_huggingface},
                         {"huggingface_specials", vocabulary.huggingface_specials}};
  for (const auto& file : tokenizer.files) settings["files"].push_back(file.first);
  if (const auto& moses = tokenizer.moses) {
    settings["moses"] = {{"language", moses->language},
                         {"split_dashes", moses->splits_dashes},
                         {"escape", moses->escapes},
                         {"prefixes", moses->prefixes}};
  }
  return settings.dump(2, ' ', false, TokenizerJson::error_handler_t::replace) + '\n';
}

std::vector<std::string> apply_tokenizer_settings(const NamedFile& file, Vocabulary& vocabulary) {
  return use_json(file, [&](const TokenizerJson& settings) {
    const auto kind =
        std::ranges::find(subword_names, settings.value("subwords", "")) - subword_names.begin();
    if (settings.at("version") != settings_version || kind == std::ssize(subword_names))
      throw Error("a later version of ckpt wrote this tokenizer", Hint{"upgrade ckpt"});
    vocabulary.tokenizer = {.subwords = static_cast<Subwords>(kind),
                            .model_file = settings.at("model_file"),
                            .separator = settings.at("separator"),
                            .is_from_huggingface = settings.at("from_huggingface")};
    if (settings.contains("moses")) {
      const TokenizerJson& moses = settings.at("moses");
      vocabulary.tokenizer.moses = {moses.at("language"), moses.at("split_dashes"), moses.at("escape"),
                                    moses.at("prefixes")};
    }
    settings.at("huggingface_specials").get_to(vocabulary.huggingface_specials);
    check_special_ids(vocabulary);
    auto names = settings.at("files").get<std::vector<std::string>>();
    std::ranges::for_each(names, check_file_name);
    return names;
  });
}

}  // namespace ckpt
