#include "checkpoints/embedding_rows.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "host/messages.h"
#include "support/strings.h"
#include "tokenizers/huggingface.h"

namespace ckpt::train {
namespace {

Side side_of(const std::string& name) { return name.starts_with("encoder.") ? Side::source : Side::target; }

/// fairseq's dictionaries for GPT-2's BPE hold numbers, where those of transformers spell the pieces out.
Vocabulary spelt_out(const Vocabulary& vocabulary) { return {.symbols = huggingface_spellings(vocabulary)}; }

bool holds_numbers(const Vocabulary& vocabulary) {
  return std::ranges::count_if(vocabulary.symbols, [](const auto& symbol) {
           return parse_integer(symbol).has_value();
         }) > vocabulary.size() / 2;
}

std::vector<Token> rows_by_symbol(const Vocabulary& wanted, const Vocabulary& trained) {
  const Dictionary lookup(trained);
  std::vector<Token> rows;
  rows.reserve(wanted.symbols.size());
  for (const std::string& symbol : wanted.symbols)
    rows.push_back(lookup.find(symbol).value_or(StoredWeights::new_row));
  return rows;
}

void match_side(StoredWeights& stored, const Task& task, Side side, const Vocabulary& stored_vocabulary,
                bool resizes_embeddings) {
  const Dictionary& dictionary = side == Side::source ? task.source_dictionary() : task.target_dictionary();
  if (!first_disagreement(dictionary.vocabulary(), stored_vocabulary)) return;
  const Vocabulary wanted = spelt_out(dictionary.vocabulary());
  const Vocabulary trained = spelt_out(stored_vocabulary);
  const std::optional<Token> id = first_disagreement(wanted, trained);
  // Numbers whose BPE is not at hand can be compared with nothing but the size.
  if (!id ||
      (holds_numbers(wanted) != holds_numbers(trained) && std::abs(wanted.size() - trained.size()) <= 1))
    return;

  const std::string cause = fmt::format(
      "the data is numbered by another dictionary than the model's: id {} is '{}' there, and '{}' here", *id,
      printable(wanted.symbols[*id]), printable(trained.symbols[*id]));
  const std::string advice = is_directory(stored.file)
                                 ? "preprocess the text with --hf-tokenizer " + stored.file.string()
                                 : "preprocess the text with this checkpoint as --srcdict and --tgtdict";
  const bool has_bands = std::ranges::any_of(stored.tensors, [](const auto& entry) {
    return contains(entry.first, "adaptive_softmax.") || contains(entry.first, "embed_tokens.embeddings.");
  });
  if (has_bands) throw Error(cause, Hint{advice});
  if (!resizes_embeddings)
    throw Error(cause,
                Hint{advice + ", or give --resize-embeddings to keep the row of each symbol that both have"});

  const std::vector<Token> rows = rows_by_symbol(wanted, trained);
  for (const auto& [name, tensor] : stored.tensors)
    if (dictionary_of(name, task) && side_of(name) == side) stored.rows[name] = rows;
  if (side == Side::source || !dictionary.same_symbols(task.source_dictionary())) {
    note("{} of the dictionary's {} keep their rows of {}, and the others start at random",
         format_count(std::ssize(rows) - std::ranges::count(rows, StoredWeights::new_row)),
         format_count(rows.size(), "symbol"), stored.file.string());
  }
}

}  // namespace

const Dictionary* dictionary_of(const std::string& name, const Task& task) {
  const auto ends_name = [&](std::string_view ending) { return name.ends_with(ending); };
  constexpr std::array tables{"embed_tokens.weight", "output_projection.weight", "output_projection.bias",
                              "lm_head.weight", "lm_head.bias"};
  if (std::ranges::none_of(tables, ends_name) && !name.starts_with("decoder.fc3.")) return nullptr;
  return side_of(name) == Side::source ? &task.source_dictionary() : &task.target_dictionary();
}

void match_embedding_rows(StoredWeights& stored, const Task& task, bool resizes_embeddings) {
  blaming(stored.file, [&] {
    const std::optional<ModelText> text = stored_text(Dict{{text_key, stored.text}});
    if (!text) return;
    match_side(stored, task, Side::source, text->source, resizes_embeddings);
    match_side(stored, task, Side::target, text->target, resizes_embeddings);
  });
}

}  // namespace ckpt::train
