#include "models/model_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::vector<std::string> listed_in(const Value& list) {
  std::vector<std::string> names;
  if (list.sequence()) {
    for (const Value& item : list.sequence()->items) names.emplace_back(item.text().value_or(""));
  } else if (list.text()) {
    for (const std::string_view name : split(*list.text(), ",")) names.emplace_back(name);
  }
  return names;
}

/// The source languages of the model's directions, and the target languages.
std::array<std::set<std::string>, 2> languages_by_side(const Value& settings) {
  if (settings["source_lang"].text() && settings["target_lang"].text())
    return {{{std::string(*settings["source_lang"].text())}, {std::string(*settings["target_lang"].text())}}};
  std::array<std::set<std::string>, 2> sides;
  for (const std::string& pair : listed_in(settings["lang_pairs"])) {
    sides[0].emplace(split(pair, "-").front());
    sides[1].emplace(split(pair, "-").back());
  }
  return sides;
}

bool puts_language_last(const Value& settings) {
  return settings["task"].text() == "translation_from_pretrained_bart";
}
bool puts_language_first(const Value& settings) {
  return settings["task"].text() == "translation_multi_simple_epoch";
}

std::string language_token(const Value& settings, const std::string& language) {
  const bool has_brackets = !puts_language_first(settings) || settings["lang_tok_style"].text() == "mbart";
  return has_brackets ? '[' + language + ']' : "__" + language + "__";
}

std::filesystem::path data_folder(const Value& settings) {
  return split(settings["data"].text().value_or(""), ":").front();
}

/// The subword model that the settings name, or that lies beside a released checkpoint. BPE codes do not say
/// how text was split into words first, so they are no whole tokenizer.
TokenizerSpec find_tokenizer(const Value& settings, const std::filesystem::path& beside) {
  std::error_code ignored;
  for (const std::filesystem::path& model :
       {beside / "sentencepiece.bpe.model",
        std::filesystem::path(settings["sentencepiece_model"].text().value_or(""))})
    if (is_regular_file(model, ignored)) return TokenizerSpec::sentencepiece(model);
  if (is_regular_file(beside / "encoder.json", ignored) && is_regular_file(beside / "vocab.bpe", ignored))
    return TokenizerSpec::byte_level(beside / "encoder.json", beside / "vocab.bpe");
  return {};
}

/// The dictionary of one side, with the symbols that the task added, if one of these folders has it.
std::optional<Vocabulary> find_dictionary(Mapping& mapping, const std::filesystem::path& beside,
                                          std::size_t side, std::int64_t rows) {
  const Value& settings = mapping.settings;
  auto languages = languages_by_side(settings);
  std::vector<std::filesystem::path> names{"dict.txt", "input0/dict.txt"};
  if (!languages.at(side).empty())
    names.insert(names.begin(), "dict." + *languages.at(side).begin() + ".txt");
  std::vector<std::filesystem::path> paths;
  if (const auto fixed = settings["fixed_dictionary"].text())
    paths = {beside / std::filesystem::path(*fixed).filename(), *fixed};
  for (const std::filesystem::path& name : names) paths.push_back(beside / name);
  // to_fairseq() names the working folder only because fairseq wants some name.
  if (const std::filesystem::path data = data_folder(settings); !data.empty() && data != ".")
    for (const std::filesystem::path& name : names) paths.push_back(data / name);

  std::vector<std::string> added = listed_in(settings["langs"]);
  if (added.empty() && puts_language_first(settings)) {
    languages[0].merge(languages[1]);
    added.assign(languages[0].begin(), languages[0].end());
  }
  for (const std::filesystem::path& path : paths) {
    if (std::error_code ignored; !is_regular_file(path, ignored)) continue;
    Vocabulary vocabulary = read_vocabulary(path);
    const auto add = [&](const std::string& symbol) {
      if (std::ranges::count(vocabulary.symbols, symbol) == 0) vocabulary.append(symbol);
    };
    for (const std::string& language : added) add(language_token(settings, language));
    if (vocabulary.size() + 1 == rows) add("<mask>");
    if (vocabulary.size() == rows) {
      mapping.note(
          fmt::format("Its {} vocabulary is that of {}.", side == 0 ? "source" : "target", path.string()));
      if (vocabulary.tokenizer.empty()) vocabulary.tokenizer = find_tokenizer(settings, beside);
      return vocabulary;
    }
    mapping.warn("no_tokenizer", fmt::format("{} comes to {} symbols, but the model has {}", path.string(),
                                             vocabulary.size(), rows));
  }
  return std::nullopt;
}

std::array<std::int64_t, 2> symbol_counts(const Mapping& mapping) {
  const std::int64_t source = std::max(mapping.size_of("encoder.embed_tokens.weight", 0),
                                       mapping.size_of("encoder.sentence_encoder.embed_tokens.weight", 0));
  const std::int64_t target = mapping.size_of("decoder.embed_tokens.weight", 0);
  return {source > 0 ? source : target, target > 0 ? target : source};
}

/// A model that came from Hugging Face goes back in the numbering that it had there.
void choose_specials(Mapping& mapping) {
  const Value stored = mapping.settings["huggingface_special_ids"];
  for (SpecialIds& ids : mapping.specials)
    for (std::size_t special = 0; special < ids.size(); ++special)
      if (const auto id = stored[std::to_string(special)].integer())
        ids.at(special) = static_cast<std::int32_t>(*id);
  if (!mapping.text) return;
  for (std::size_t side = 0; Vocabulary* vocabulary : {&mapping.text->source, &mapping.text->target}) {
    SpecialIds& ids = mapping.specials.at(side++);
    if (vocabulary->tokenizer.is_from_huggingface) ids = vocabulary->huggingface_specials;
    vocabulary->huggingface_specials = ids;
  }
}

}  // namespace

void find_text(Mapping& mapping, const Checkpoint& checkpoint) {
  const auto [source_rows, target_rows] = symbol_counts(mapping);
  mapping.text = stored_text(checkpoint.root);
  if (mapping.text &&
      (mapping.text->source.size() != source_rows || mapping.text->target.size() != target_rows)) {
    mapping.warn(
        "no_tokenizer",
        "the vocabulary that it holds has not one symbol for each row of its embeddings, and is left out");
    mapping.text.reset();
  }
  const std::filesystem::path& path = checkpoint.source.path;
  std::error_code ignored;
  const std::filesystem::path beside = is_directory(path, ignored) ? path : path.parent_path();
  if (auto source = mapping.text ? std::nullopt : find_dictionary(mapping, beside, 0, source_rows)) {
    const bool has_two = mapping.find("encoder.embed_tokens.weight") != nullptr;
    if (auto target = has_two ? find_dictionary(mapping, beside, 1, target_rows) : source)
      mapping.text = {std::move(*source), std::move(*target)};
  }
  choose_specials(mapping);
}

Value find_label_names(const Value& settings) {
  if (settings["label_names"].sequence() || settings["task"].text() != "sentence_prediction")
    return settings["label_names"];
  const std::filesystem::path path = data_folder(settings) / "label" / "dict.txt";
  if (std::error_code ignored; !is_regular_file(path, ignored)) return {};
  std::vector<std::string> names = read_vocabulary(path).symbols;
  names.erase(names.begin(), names.begin() + std::ssize(fairseq_special_ids));
  std::erase_if(names, [](const std::string& name) { return name.starts_with("madeupword"); });
  return make_list({names.begin(), names.end()});
}

Framing framing_of(const Value& settings, const std::optional<ModelText>& text) {
  Framing framing;
  SentenceFormat& source = framing.source;
  const std::string task(settings["task"].text().value_or(""));
  const auto symbol_of = [&](const char* setting) {
    const std::int64_t token = settings[setting].integer().value_or(-1);
    const bool is_known = text && token >= 0 && token < text->source.size();
    return is_known ? std::vector{text->source.symbols[static_cast<std::size_t>(token)]}
                    : std::vector<std::string>();
  };
  const auto languages = languages_by_side(settings);
  const auto token_of = [&](std::size_t side, std::string_view place) -> std::optional<std::string> {
    if (languages.at(side).size() == 1) return language_token(settings, *languages.at(side).begin());
    framing.left_to_caller +=
        fmt::format("{}the {} language's token {}", framing.left_to_caller.empty() ? "" : ", and ",
                    side == 0 ? "source" : "target", place);
    return std::nullopt;
  };

  if (is_one_of(task, {"sentence_prediction", "sentence_ranking"})) {
    source.prefix = symbol_of("init_token");
    source.separator = symbol_of("separator_token");
  } else if (task == "language_modeling") {
    source.prefix = {settings["add_bos_token"].boolean() == true ? "<s>" : "</s>"};
    if (settings.at("generation_defaults/start_token").integer() == -1) source.prefix.clear();
    source.suffix.clear();
  } else if (task.ends_with("masked_lm") || task == "denoising" ||
             settings["prepend_bos"].boolean() == true) {
    source.prefix = {"<s>"};
    source.separator = {"</s>"};
  }
  if (puts_language_last(settings)) {
    if (const auto token = token_of(0, "after each source")) source.suffix.push_back(*token);
    framing.decoder_start = token_of(1, "as the decoder's start token").value_or("");
  } else if (puts_language_first(settings)) {
    if (const auto named = settings["encoder_langtok"].text())
      if (const auto token = token_of(*named == "src" ? 0 : 1, "before each source"))
        source.prefix = {*token};
    if (settings["decoder_langtok"].boolean() == true)
      framing.forced_first = token_of(1, "as the first of each translation");
  }
  return framing;
}

}  // namespace ckpt
