#include "vocabulary/token_parts.h"

#include "support/strings.h"

namespace ckpt {

TokenParts::TokenParts(const TokenTable& table)
    : prefix_(table.continuing_prefix), suffix_(table.end_suffix), separator_(" ") {
  for (double rank = 0; const auto& [left, right] : table.merges)
    ranks_.emplace(left + separator_ + right, rank++);
}

TokenParts::TokenParts(const SentencePieceFile& model) {
  for (const auto& [text, score, kind] : model.pieces) {
    if (kind == SentencePieceFile::Piece::Kind::normal || kind == SentencePieceFile::Piece::Kind::unused)
      ranks_.emplace(text, -score);
  }
}

std::string TokenParts::joined(const std::string& left, const std::string& right) const {
  return left + right.substr(right.starts_with(prefix_) ? prefix_.size() : 0);
}

std::vector<std::string> TokenParts::cut(const std::string& token, std::set<std::string>& met) const {
  std::string_view rest = token;
  const bool goes_on = rest.starts_with(prefix_) && rest.size() > prefix_.size();
  if (goes_on) rest.remove_prefix(prefix_.size());
  const bool ends_word = rest.ends_with(suffix_) && rest.size() > suffix_.size();
  if (ends_word) rest.remove_suffix(suffix_.size());
  std::vector<std::string> parts;
  while (!rest.empty()) {
    const std::string_view before = rest;
    if (!take_utf8(rest)) rest.remove_prefix(1);
    parts.push_back((goes_on || !parts.empty() ? prefix_ : "") +
                    std::string(before.substr(0, before.size() - rest.size())) +
                    (ends_word && rest.empty() ? suffix_ : ""));
  }
  met.insert(parts.begin(), parts.end());
  for (;;) {
    std::optional<std::pair<double, std::ptrdiff_t>> best;
    for (std::ptrdiff_t at = 0; at + 1 < std::ssize(parts); ++at) {
      const auto rank = ranks_.find(parts[at] + separator_ + parts[at + 1]);
      if (rank != ranks_.end() && (!best || rank->second < best->first)) best = {rank->second, at};
    }
    if (!best) return parts;
    const auto left = parts.begin() + best->second;
    met.insert(*left = joined(left[0], left[1]));
    parts.erase(left + 1);
  }
}

}  // namespace ckpt
