#include "tokenizer/added_token_finder.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/strings.h"
#include "tokenizers/words.h"

namespace ckpt {
namespace {

/// Matches any of the tokens, the longest first.
std::string expression_for(std::vector<AddedToken> tokens) {
  std::ranges::sort(tokens, std::greater(), [](const AddedToken& token) { return token.content.size(); });
  std::string expression;
  for (const AddedToken& token : tokens)
    expression += fmt::format(R"(\Q{}\E|)", replace_all(token.content, R"(\E)", R"(\E\\E\Q)"));
  return expression + "(*FAIL)";
}

/// As leading_space, but by Unicode's list, which lacks the four separators that Python adds.
std::size_t leading_unicode_space(std::string_view text) {
  return text.empty() || (text.front() >= '\x1c' && text.front() <= '\x1f') ? 0 : leading_space(text);
}

std::string_view without_leading_space(std::string_view text) {
  while (const std::size_t space = leading_unicode_space(text)) text.remove_prefix(space);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  std::size_t end = 0;
  for (auto rest = without_leading_space(text); !rest.empty(); rest = without_leading_space(rest.substr(1)))
    end = text.size() - rest.size() + 1;
  return text.substr(0, end);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens)
    : tokens_(std::move(tokens)), pattern_(expression_for(tokens_)) {}

void AddedTokenFinder::split(std::string_view line,
                             const std::function<void(std::string_view, const AddedToken*)>& visit) const {
  while (const auto content = tokens_.empty() ? std::nullopt : pattern_.find(line)) {
    const AddedToken& token = *std::ranges::find(tokens_, *content, &AddedToken::content);
    const std::string_view before(line.data(), content->data());
    line.remove_prefix(before.size() + content->size());
    if (token.takes_space_after) line = without_leading_space(line);
    visit(token.takes_space_before ? without_trailing_space(before) : before, &token);
  }
  visit(line, nullptr);
}

}  // namespace ckpt
