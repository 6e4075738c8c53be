#include "tasks/data_folders.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "ckpt/error.h"
#include "data/token_lines.h"
#include "host/messages.h"
#include "support/strings.h"

namespace ckpt::train {
namespace {

/// Many folders may each have a copy of a large dictionary, and comparing is far quicker than parsing.
bool are_copies(const InputFile& left, const InputFile& right) {
  constexpr std::uint64_t largest_compared = 1 << 28;
  return left.size() == right.size() && left.size() <= largest_compared &&
         left.head(left.size()) == right.head(right.size());
}

}  // namespace

Folders data_folders(Options& options) {
  const std::vector<std::string>& operands = options.operands();
  if (operands.empty()) throw Error("name the data folder that preprocess wrote");
  if (operands.size() > 1)
    throw Error(fmt::format("expected one data folder, or several joined by colons, but got '{}'",
                            fmt::join(operands, "' and '")));
  options.record("task", "data", operands.front());

  Folders folders;
  for (const std::string_view folder : split(operands.front(), ":"))
    if (!is_directory(folders.emplace_back(folder)))
      throw Error(folders.back(), "there is no such data folder");
  return folders;
}

Folders optional_data_folders(Options& options) {
  return options.operands().empty() ? Folders() : data_folders(options);
}

Folders folders_to_read(const Folders& folders, const SplitRequest& request) {
  if (folders.empty()) return folders;
  if (request.streams) return folders;
  return {folders[request.purpose == Purpose::training ? (request.epoch - 1) % folders.size() : 0]};
}

std::filesystem::path agreed_dictionary(const std::vector<std::filesystem::path>& paths) {
  const auto is_there = [](const std::filesystem::path& path) { return exists(path); };
  const auto first = std::ranges::find_if(paths, is_there);
  if (first == paths.end()) return paths.empty() ? std::filesystem::path() : paths.front();
  for (const std::filesystem::path& other : std::span(first + 1, paths.end()))
    if (is_there(other) && !are_copies(InputFile(*first), InputFile(other)) &&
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

Dictionary task_dictionary(const Options& options, const std::filesystem::path& file, Side side) {
  const StoredSettings& checkpoint = options.stored();
  std::optional<ModelText> text = blaming(checkpoint.file, [&] { return stored_text(checkpoint.values); });
  if (!text && file.empty())
    throw Error(checkpoint.file, "it does not hold its dictionary", Hint{"name the data folder that has it"});
  if (!text) return Dictionary::read(file);

  Vocabulary& trained = side == Side::source ? text->source : text->target;
  if (file.empty()) return Dictionary(std::move(trained));
  Vocabulary vocabulary = read_vocabulary(file);
  if (!first_disagreement(vocabulary, trained)) {
    vocabulary.huggingface_specials = trained.huggingface_specials;
    if (vocabulary.tokenizer.empty()) vocabulary.tokenizer = std::move(trained.tokenizer);
  }
  return Dictionary(std::move(vocabulary));
}

Dictionary task_dictionary(const Options& options, const Folders& folders, const std::filesystem::path& name,
                           Side side) {
  return task_dictionary(options, agreed_dictionary(folders, name), side);
}

void warn_of_folders_without(const std::string& split, const Folders& folders) {
  const auto is_its_index = [&](const std::filesystem::path& path) {
    return path.extension() == ".idx" && path.filename().string().starts_with(split + '.');
  };
  for (const std::filesystem::path& folder : folders)
    if (!TokenFile::exists(folder / "input0" / split) &&
        std::ranges::none_of(std::filesystem::directory_iterator(folder), is_its_index))
      warn("{} has no '{}' data, so it adds nothing to the stream", folder.string(), split);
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

}  // namespace ckpt::train
