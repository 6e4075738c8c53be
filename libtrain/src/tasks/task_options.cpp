#include "tasks/task_options.h"

#include <fmt/format.h>

#include <span>

#include "ckpt/error.h"
#include "data/token_lines.h"

namespace ckpt::train {
namespace {

/// Words come by falling count, so dictionaries of different texts differ from the start. This spares reading
/// a large one from each of many folders.
bool look_alike(const InputFile& left, const InputFile& right) {
  constexpr std::size_t compared_bytes = 1 << 14;
  return left.size() == right.size() && left.head(compared_bytes) == right.head(compared_bytes);
}

}  // namespace

std::int32_t declare_sample_limit(const OptionGroup& in) {
  const auto limit = in.integer("max-sample-tokens", "cut longer samples to this many tokens, </s> included",
                                {2, dimension.high});
  return static_cast<std::int32_t>(limit.value_or(no_limit));
}

Shortening ShortenOptions::for_split(const SplitRequest& request, std::int32_t limit,
                                     std::int64_t epoch) const {
  if (method == "none" || (!splits.empty() && !std::ranges::count(texts_in(splits), request.name))) return {};
  return {limit, method == "random_crop", noise_seed(in.options(), request), epoch};
}

std::int64_t noise_seed(const Options& options, const SplitRequest& request) {
  const std::int64_t flagged = Value(options.settings("common"))["seed"].integer().value_or(1);
  const StoredSettings& stored = options.stored();
  if (request.purpose == Purpose::training || options.given("seed") ||
      !stored.inheriting_groups.contains("task"))
    return flagged;
  return Value(stored.values)["seed"].integer().value_or(flagged);
}

Folders folders_to_read(const Folders& folders, const SplitRequest& request) {
  if (request.streams) return folders;
  return {folders[request.purpose == Purpose::training ? (request.epoch - 1) % folders.size() : 0]};
}

std::filesystem::path agreed_dictionary(const std::vector<std::filesystem::path>& paths) {
  const auto is_there = [](const std::filesystem::path& path) { return exists(path); };
  const auto first = std::ranges::find_if(paths, is_there);
  if (first == paths.end()) return paths.front();
  for (const std::filesystem::path& other : std::span(first + 1, paths.end()))
    if (is_there(other) && !look_alike(InputFile(*first), InputFile(other)) &&
        !Dictionary::read(*first).same_symbols(Dictionary::read(other)))
      throw Error(other, fmt::format("it differs from {}, but their data must share a dictionary; preprocess "
                                     "it again with that one as --srcdict or --tgtdict",
                                     first->string()));
  return *first;
}

std::filesystem::path agreed_dictionary(const Folders& folders, const std::filesystem::path& name) {
  std::vector<std::filesystem::path> paths = folders;
  for (std::filesystem::path& path : paths) path /= name;
  return agreed_dictionary(paths);
}

std::vector<SplitPart> find_parts(const Folders& folders, const std::string& subfolder,
                                  const SplitRequest& request) {
  const Folders read = folders_to_read(folders, request);
  std::vector<SplitPart> parts;
  for (const std::filesystem::path& folder : read) {
    for (int part = 0; TokenFile::exists(folder / subfolder / part_name(request.name, part)); ++part) {
      parts.push_back({folder, part_name(request.name, part)});
      if (request.purpose != Purpose::training && !request.combines) break;
    }
  }
  if (parts.empty())
    throw Error(read.front(), fmt::format("it has no '{}' data ({}.idx); preprocess makes that", request.name,
                                          (std::filesystem::path(subfolder) / request.name).string()));
  return parts;
}

Corpus corpus_of(std::vector<Sample> samples, std::string name) {
  const std::int64_t first_line = samples.empty() ? 1 : samples.front().id + 1;
  return {std::move(name), std::make_shared<SampleList>(std::move(samples)), first_line};
}

}  // namespace ckpt::train
