#include "data/sentence_layout.h"

#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

/// The tokens that are kept of two lines, each with the mark in front of it. `second` is 0 if there is none.
struct Halves {
  std::int64_t first = 0;
  std::int64_t second = 0;
};

Halves fit(const SentenceLayout& layout, std::int64_t first_line, std::int64_t second_line) {
  const std::int64_t limit = layout.sample_limit;
  const Halves whole{first_line + layout.init_token.has_value(),
                     second_line == 0 ? 0 : second_line + layout.separator_token.has_value()};
  const Halves least{
      layout.ranks ? std::min<std::int64_t>(whole.first, layout.option_limit) : whole.first - first_line + 1,
      second_line == 0 ? 0 : whole.second - second_line + 1};
  if (least.first + least.second > limit)
    throw Error(fmt::format("{} {} tokens, but --max-sample-tokens is {}; raise it{}",
                            layout.ranks ? "an option and the marks around it take" : "its marks alone take",
                            least.first + least.second, limit,
                            layout.ranks ? ", or cut options with --max-option-length" : ""));

  // The first line has half of the room, and whatever the second leaves.
  const std::int64_t first = layout.ranks ? least.first
                                          : std::clamp(std::max(limit - whole.second, limit / 2), least.first,
                                                       std::min(whole.first, limit - least.second));
  return {first, std::min(whole.second, limit - first)};
}

Tokens marked(std::optional<Token> mark, const Tokens& line) {
  return mark ? concatenated({*mark}, line) : line;
}

Tokens join(const SentenceLayout& layout, std::int64_t id, const Tokens& first_line,
            const Tokens& second_line) {
  const Halves kept = fit(layout, std::ssize(first_line), std::ssize(second_line));
  Tokens first = marked(layout.init_token, first_line);
  layout.ranks ? first.resize(kept.first) : end_within(first, kept.first);
  Tokens second = second_line.empty() ? Tokens() : marked(layout.separator_token, second_line);
  end_within(second, kept.second);
  return layout.shortening.apply(id, concatenated(std::move(first), second));
}

}  // namespace

std::int32_t SentenceLayout::measure(std::span<const std::int32_t> lengths) const {
  const Halves kept = ranks ? fit(*this, std::ranges::max(lengths.subspan(1)), lengths.front())
                            : fit(*this, lengths.front(), lengths.size() > 1 ? lengths[1] : 0);
  return static_cast<std::int32_t>(std::min<std::int64_t>(kept.first + kept.second, shortening.limit));
}

Sample SentenceLayout::assemble(std::int64_t id, const std::vector<Tokens>& inputs) const {
  if (!ranks)
    return {.id = id, .source = join(*this, id, inputs.front(), inputs.size() > 1 ? inputs[1] : Tokens())};
  Sample sample{.id = id};
  for (const Tokens& option : std::span(inputs).subspan(1))
    sample.choices.push_back(join(*this, id, option, inputs.front()));
  return sample;
}

}  // namespace ckpt::train
