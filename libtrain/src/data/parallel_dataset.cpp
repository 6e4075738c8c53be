#include "data/parallel_dataset.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

Tokens framed(const Tokens& prefix, const Tokens& sentence, const Tokens& ending, std::int32_t limit) {
  Tokens tokens = concatenated(prefix, sentence);
  end_within(tokens, std::max<std::int64_t>(limit - std::ssize(ending) + 1, 1));
  if (tokens.empty() || ending == Tokens{eos_token}) return tokens;
  tokens.pop_back();
  return concatenated(std::move(tokens), ending);
}

}  // namespace

std::optional<LanguagePair> LanguagePair::named(std::string_view name) {
  const auto sides = split(name, "-");
  if (sides.size() != 2 || sides[0].empty() || sides[1].empty()) return std::nullopt;
  return LanguagePair{std::string(sides[0]), std::string(sides[1])};
}

Sample ParallelSpec::make_sample(std::int64_t id, const Tokens& source, const Tokens& target) const {
  return {.id = id,
          .source = framed(source_prefix, source, source_ending, limit.source),
          .target = target.empty() ? target : framed(target_prefix, target, target_ending, limit.target),
          .prefix = forces_prefix ? target_prefix : Tokens(),
          .start = start,
          .end = target_ending.back()};
}

std::optional<std::filesystem::path> ParallelSpec::find_files(const std::filesystem::path& folder,
                                                              const std::string& name) const {
  for (const LanguagePair& pair : {languages, LanguagePair{languages.target, languages.source}}) {
    std::filesystem::path stem = folder / fmt::format("{}.{}.", name, pair.name());
    if (TokenFile::exists(with_extension(stem, languages.source))) return stem;
  }
  return std::nullopt;
}

ParallelDataset::ParallelDataset(ParallelSpec spec) : spec_(std::move(spec)) {
  for (const std::filesystem::path& folder : spec_.folders) {
    for (int part = 0; const auto stem = spec_.find_files(folder, part_name(spec_.split, part)); ++part) {
      append(*stem, part == 0 ? spec_.combines_after.value_or(1) : 1);
      if (!spec_.combines_after) break;
    }
  }
  if (!sources_.has_files())
    throw Error(spec_.folders.front(),
                fmt::format("it has no '{0}' data for {1} ({0}.{1}.{2}.idx); preprocess makes that",
                            spec_.split, spec_.languages.name(), spec_.languages.source));
  if (targets_.has_files()) targets_.check_aligned_with(sources_);
}

void ParallelDataset::append(const std::filesystem::path& stem, std::int64_t copies) {
  sources_.append(with_extension(stem, spec_.languages.source), spec_.source_vocabulary, copies);
  const std::filesystem::path target = with_extension(stem, spec_.languages.target);
  if (spec_.needs_target || TokenFile::exists(target))
    targets_.append(target, spec_.target_vocabulary, copies);
}

std::vector<SampleSize> ParallelDataset::sizes(std::int64_t first, std::int64_t count) const {
  std::vector<SampleSize> result(count);
  const auto measure = [&](const TokenLines& lines, std::size_t added, std::int32_t SampleSize::* side) {
    for (auto size = result.begin(); const std::int32_t length : lines.lengths(first, count))
      (*size++).*side = std::min(length + static_cast<std::int32_t>(added), spec_.limit.*side);
  };
  measure(sources_, spec_.source_prefix.size() + spec_.source_ending.size() - 1, &SampleSize::source);
  if (targets_.has_files())
    measure(targets_, spec_.target_prefix.size() + spec_.target_ending.size() - 1, &SampleSize::target);
  return result;
}

Sample ParallelDataset::sample(std::int64_t row) const {
  return spec_.make_sample(row, sources_.line(row), targets_.has_files() ? targets_.line(row) : Tokens());
}

}  // namespace ckpt::train
