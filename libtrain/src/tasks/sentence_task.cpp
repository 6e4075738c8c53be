#include "tasks/sentence_task.h"

#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt::train {
namespace {

std::optional<Token> checked(std::optional<std::int64_t> token, std::string_view flag,
                             const Dictionary& dictionary) {
  if (!token) return std::nullopt;
  if (*token >= dictionary.size() || *token == pad_token)
    throw Error(fmt::format("{} {} is padding, or none of the dictionary's {} symbols", flag, *token,
                            dictionary.size()));
  return static_cast<Token>(*token);
}

}  // namespace

SentenceTask::SentenceTask(SentenceOptions options, Folders folders)
    : options_(std::move(options)),
      folders_(std::move(folders)),
      dictionary_(task_dictionary(options_.in.options(), dictionary_path(), Side::source)) {
  dictionary_.add(mask_symbol);
  layout_ = {.init_token = checked(options_.init_token, "--init-token", dictionary_),
             .separator_token = checked(options_.separator_token, "--separator-token", dictionary_),
             .sample_limit = options_.sample_limit};
  options_.shortening.report_idle();
}

std::filesystem::path SentenceTask::dictionary_path() const {
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& folder : folders_)
    for (std::int64_t input = 0; input == 0 || is_directory(folder / input_name(input)); ++input)
      paths.push_back(folder / input_name(input) / "dict.txt");
  return agreed_dictionary(paths);
}

void SentenceTask::set_count(std::int64_t count, const std::filesystem::path& source, std::string_view what) {
  if (count < 1) throw Error(source, fmt::format("it has no {}", what));
  if (options_.count.value_or(count) != count)
    throw Error(source, fmt::format("the number of its {} is {}, but --num-classes is {}; leave the flag out",
                                    what, count, *options_.count));
  labels_.count = count;
  options_.in.record("num_classes", count);
}

SentenceLayout SentenceTask::layout_for(const SplitRequest& request) const {
  SentenceLayout layout = layout_;
  layout.shortening = options_.shortening.for_split(request, options_.max_positions, request.epoch);
  return layout;
}

Split SentenceTask::split_of(const SplitRequest& request, Corpus corpus) const {
  return {.name = request.name,
          .corpora = {std::move(corpus)},
          .shuffle = options_.keeps_order ? Shuffle::none : Shuffle::scatter,
          .sorts_by_length = false,
          .max_size = max_size(),
          .limit_flags = {.source = "--max-positions"},
          .padding = {.source_left = false},
          .is_streamed = request.streams};
}

std::filesystem::path SentenceTask::label_path(const SplitPart& part) const {
  return part.folder / "label" / (part.name + ".label");
}

Split SentenceTask::load(const SplitRequest& request) const {
  std::vector<TokenLines> inputs(1);
  LabelFiles labels;
  for (const SplitPart& part : find_parts(folders_, input_name(0), request)) {
    const auto append = [&](std::int64_t input) -> const TokenFile& {
      if (input == std::ssize(inputs)) inputs.emplace_back();
      return inputs[input].append(part.folder / input_name(input) / part.name, dictionary_.size());
    };
    const TokenFile& lines = append(0);
    for (std::int64_t input = 1; input < input_count(part); ++input) append(input);

    if (exists(label_path(part))) {
      labels[&lines] = open_labels(part, lines);
    } else if (request.purpose != Purpose::generation) {
      throw Error(label_path(part), "there is no such file of labels; only predict can do without");
    }
  }
  return split_of(request, {.dataset = std::make_shared<SentenceDataset>(std::move(inputs), std::move(labels),
                                                                         layout_for(request))});
}

}  // namespace ckpt::train
