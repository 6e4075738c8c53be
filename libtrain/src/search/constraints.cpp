#include "search/constraints.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace ckpt::train {
namespace {

/// The phrases laid end to end, with any tokens allowed between two of them.
class InOrder : public Constraints {
 public:
  explicit InOrder(const Phrases& phrases) {
    for (const Tokens& phrase : phrases) {
      tokens_.insert(tokens_.end(), phrase.begin(), phrase.end());
      gaps_.push_back(std::ssize(tokens_));
    }
  }

  std::int64_t bank() const override { return matched_; }
  bool are_met() const override { return matched_ == std::ssize(tokens_); }

  Tokens wanted() const override {
    Tokens tokens;
    if (matched_ > 1) tokens.push_back(tokens_.front());
    if (!are_met()) tokens.push_back(tokens_[matched_]);
    return tokens;
  }

  Pointer after(Token token) const override {
    auto next = std::make_shared<InOrder>(*this);
    if (!are_met() && token == tokens_[matched_]) {
      ++next->matched_;
    } else if (std::ranges::count(gaps_, matched_) == 0) {
      next->matched_ = token == tokens_.front() ? 1 : 0;  // as in fairseq, a broken phrase undoes them all
    }
    return next;
  }

 private:
  Tokens tokens_;
  std::vector<std::int64_t> gaps_;
  std::int64_t matched_ = 0;
};

/// A walk in the trie of the phrases.
class InAnyOrder : public Constraints {
 public:
  explicit InAnyOrder(const Phrases& phrases) {
    auto trie = std::make_shared<std::vector<Node>>(1);
    for (const Tokens& phrase : phrases) {
      std::size_t node = root;
      for (const Token token : phrase) {
        const std::size_t child = (*trie)[node].children.try_emplace(token, trie->size()).first->second;
        if (child == trie->size()) trie->push_back({.parent = node});
        ++(*trie)[node = child].passing;
      }
      if (node != root) ++(*trie)[node].ending;
    }
    visits_.resize(trie->size());
    for (const Node& node : *trie) missing_.push_back(node.ending);
    trie_ = std::move(trie);
  }

  std::int64_t bank() const override { return std::reduce(visits_.begin(), visits_.end()); }
  bool are_met() const override {
    return std::reduce(missing_.begin(), missing_.end()) == (missing_[node_] > 0 ? 1 : 0);
  }

  Tokens wanted() const override {
    Tokens tokens;
    for (const std::size_t node : {root, node_})
      for (const auto& child : (*trie_)[node].children) tokens.push_back(child.first);
    return tokens;
  }

  Pointer after(Token token) const override {
    auto next = std::make_shared<InAnyOrder>(*this);
    next->node_ = open_child(node_, token);
    if (next->node_ == root) {
      next->leave(node_);
      next->node_ = open_child(root, token);
    }
    if (next->node_ != root) ++next->visits_[next->node_];
    return next;
  }

 private:
  struct Node {
    std::size_t parent = 0;
    std::map<Token, std::size_t> children;
    /// The phrases that come through here, and those that end here.
    std::int64_t passing = 0;
    std::int64_t ending = 0;
  };
  static constexpr std::size_t root = 0;

  /// The child of that token if some phrase still needs it, or else the root.
  std::size_t open_child(std::size_t node, Token token) const {
    const auto& children = (*trie_)[node].children;
    const auto child = children.find(token);
    if (child == children.end() || visits_[child->second] >= (*trie_)[child->second].passing) return root;
    return child->second;
  }

  /// Completes the longest missing phrase on the way to `node`, and gives back the tokens after it.
  void leave(std::size_t node) {
    for (; node != root && missing_[node] == 0; node = (*trie_)[node].parent) --visits_[node];
    if (node != root) --missing_[node];
  }

  std::shared_ptr<const std::vector<Node>> trie_;
  std::size_t node_ = root;
  /// By node.
  std::vector<std::int64_t> visits_;
  std::vector<std::int64_t> missing_;
};

}  // namespace

Constraints::Pointer Constraints::start(const Phrases& phrases, bool in_order) {
  if (std::ranges::all_of(phrases, &Tokens::empty)) return nullptr;
  if (in_order) return std::make_shared<InOrder>(phrases);
  return std::make_shared<InAnyOrder>(phrases);
}

}  // namespace ckpt::train
