#include "data/parallel_dataset.h"

#include <fmt/format.h>

#include "ckpt/error.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

Tokens concatenated(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

std::optional<LanguagePair> LanguagePair::named(std::string_view name) {
  const auto sides = split(name, "-");
  if (sides.size() != 2 || sides[0].empty() || sides[1].empty()) return std::nullopt;
  return LanguagePair{std::string(sides[0]), std::string(sides[1])};
}

Sample ParallelSpec::make_sample(std::int64_t id, const Tokens& source, const Tokens& target) const {
  Sample sample{.id = id, .source = concatenated(source_prefix, source), .prefix = target_prefix};
  if (!target.empty()) sample.target = concatenated(target_prefix, target);
  if (source_limit && std::ssize(sample.source) > *source_limit) {
    sample.source.resize(*source_limit);
    sample.source.back() = eos_token;
  }
  return sample;
}

std::optional<std::filesystem::path> ParallelSpec::find_files(const std::string& name) const {
  for (const LanguagePair& pair : {languages, LanguagePair{languages.target, languages.source}}) {
    std::filesystem::path stem = folder / fmt::format("{}.{}.", name, pair.name());
    if (TokenFile::exists(with_extension(stem, languages.source))) return stem;
  }
  return std::nullopt;
}

ParallelDataset::Part::Part(const std::filesystem::path& stem, const ParallelSpec& spec, std::int64_t times)
    : source(with_extension(stem, spec.languages.source), spec.source_vocabulary), copies(times) {
  const std::filesystem::path target_prefix = with_extension(stem, spec.languages.target);
  if (!spec.needs_target && !TokenFile::exists(target_prefix)) return;
  target.emplace(target_prefix, spec.target_vocabulary);
  if (target->size() != source.size())
    throw Error(source.index_path(), fmt::format("it has {} sentences, but {} has {}", source.size(),
                                                 target->index_path().string(), target->size()));
}

ParallelDataset::ParallelDataset(ParallelSpec spec) : spec_(std::move(spec)) {
  auto stem = spec_.find_files(spec_.split);
  if (!stem)
    throw Error(spec_.folder,
                fmt::format("it has no '{0}' data for {1} ({0}.{1}.{2}.idx); preprocess makes that",
                            spec_.split, spec_.languages.name(), spec_.languages.source));
  parts_.emplace_back(*stem, spec_, spec_.combines_after.value_or(1));
  while (spec_.combines_after && (stem = spec_.find_files(spec_.split + std::to_string(parts_.size()))))
    parts_.emplace_back(*stem, spec_, 1);
  for (const Part& part : parts_) size_ += part.copies * part.source.size();
}

std::pair<const ParallelDataset::Part&, std::int64_t> ParallelDataset::locate(std::int64_t row) const {
  auto part = parts_.begin();
  for (; row >= part->copies * part->source.size(); ++part) row -= part->copies * part->source.size();
  return {*part, row % part->source.size()};
}

std::vector<SampleSize> ParallelDataset::sizes(std::int64_t first, std::int64_t count) const {
  const auto source_extra = static_cast<std::int32_t>(spec_.source_prefix.size());
  const auto target_extra = static_cast<std::int32_t>(spec_.target_prefix.size());
  std::vector<SampleSize> result;
  result.reserve(count);
  while (std::ssize(result) < count) {
    const auto [part, row] = locate(first + std::ssize(result));
    const std::int64_t rows = std::min(count - std::ssize(result), part.source.size() - row);
    const auto sources = part.source.lengths(row, rows);
    const auto targets = part.target ? part.target->lengths(row, rows) : std::vector<std::int32_t>();
    for (std::int64_t index = 0; index < rows; ++index) {
      const std::int32_t source = sources[index] + source_extra;
      result.push_back({std::min(source, spec_.source_limit.value_or(source)),
                        part.target ? targets[index] + target_extra : 0});
    }
  }
  return result;
}

Sample ParallelDataset::sample(std::int64_t row) const {
  const auto [part, local] = locate(row);
  return spec_.make_sample(row, part.source.sentence(local),
                           part.target ? part.target->sentence(local) : Tokens());
}

}  // namespace ckpt::train
