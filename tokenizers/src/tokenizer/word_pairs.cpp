#include <functional>

#include "support/strings.h"
#include "tokenizer/merge_pairs.h"
#include "tokenizer/subword_model.h"
#include "vocabulary/bpe_codes.h"

namespace ckpt {
namespace {

class WordPairModel : public SubwordModel {
 public:
  WordPairModel(const BpeCodes& codes, std::string separator)
      : separator_(std::move(separator)), has_separate_end_(codes.has_separate_end) {
    for (std::int32_t rank = 0; const auto& [left, right] : codes.merges) {
      const std::uint64_t pair = BytePairRules::pair(intern(left), intern(right));
      merges_.emplace(pair, BytePairRules::Merge{rank++, intern(left + right)});
    }
  }

  std::string encode(std::string_view line) const override {
    std::string pieces;
    for (const std::string_view word : split(line, " "))
      if (!word.empty()) cache_.append(word, pieces, std::bind_front(&WordPairModel::cut, this));
    if (!pieces.empty()) pieces.pop_back();
    return pieces;
  }

  std::string decode(std::string_view pieces) const override {
    return std::string(trimmed(replace_all(std::string(pieces) + ' ', separator_ + ' ', "")));
  }

  bool knows(std::string_view piece) const override {
    const bool goes_on = piece.ends_with(separator_);
    if (goes_on) piece.remove_suffix(separator_.size());
    if (std::string_view rest = piece; take_utf8(rest) && rest.empty()) return true;
    return ids_.contains(piece) ||
           (!goes_on && ids_.contains(std::string(piece).append(BpeCodes::end_of_word)));
  }

 private:
  BytePairRules::Id intern(const std::string& symbol) {
    const auto [entry, is_new] = ids_.emplace(symbol, static_cast<BytePairRules::Id>(symbols_.size()));
    if (is_new) symbols_.push_back(symbol);
    return entry->second;
  }

  std::vector<std::string> letters_of(std::string_view word) const {
    std::vector<std::string> letters;
    while (const auto letter = take_utf8(word)) append_utf8(letters.emplace_back(), *letter);
    if (has_separate_end_ || letters.empty()) letters.emplace_back();
    letters.back() += BpeCodes::end_of_word;
    return letters;
  }

  /// The pieces of a word, each followed by a space.
  std::string cut(std::string_view word) const {
    // A letter that is in no merge has a number beyond those that are.
    std::vector<std::string> strangers;
    PieceIds ids;
    for (std::string& letter : letters_of(word)) {
      const auto found = ids_.find(letter);
      ids.push_back(found != ids_.end() ? found->second
                                        : static_cast<BytePairRules::Id>(symbols_.size() + strangers.size()));
      if (found == ids_.end()) strangers.push_back(std::move(letter));
    }
    std::vector<std::string> pieces;
    for (const std::size_t id : merge_pairs(std::move(ids), merges_))
      pieces.push_back(id < symbols_.size() ? symbols_[id] : strangers[id - symbols_.size()]);
    pieces.back().resize(pieces.back().size() - BpeCodes::end_of_word.size());
    if (pieces.back().empty()) pieces.pop_back();
    return join(pieces, separator_ + ' ') + ' ';
  }

  std::string separator_;
  bool has_separate_end_;
  std::vector<std::string> symbols_;
  WordMap<BytePairRules::Id> ids_;
  PairMerges merges_;
  WordCache cache_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_word_pair_model(const TokenizerSpec& spec) {
  return std::make_unique<WordPairModel>(BpeCodes::read(TokenizerFiles{spec.files}.at(spec.model_file)),
                                         spec.separator);
}

}  // namespace ckpt
