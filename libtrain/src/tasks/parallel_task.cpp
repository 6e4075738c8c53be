#include "tasks/parallel_task.h"

namespace ckpt::train {

void ParallelTask::limit_size(SampleSize limit) {
  options_.max_size = {std::min(max_size().source, limit.source), std::min(max_size().target, limit.target)};
}

std::filesystem::path ParallelTask::dictionary_path(const std::string& language) const {
  return agreed_dictionary(folders_, "dict." + language + ".txt");
}

Dictionary ParallelTask::read_dictionary(const std::string& language, Side side) const {
  return task_dictionary(options_.in.options(), dictionary_path(language), side);
}

ParallelSpec ParallelTask::plain_spec(const LanguagePair& languages, const SplitRequest& request) const {
  ParallelSpec spec{.folders = folders_to_read(folders_, request),
                    .split = request.name,
                    .languages = languages,
                    .source_vocabulary = source_dictionary_.size(),
                    .target_vocabulary = target_dictionary_.size(),
                    .needs_target = request.purpose != Purpose::generation};
  if (request.purpose == Purpose::training) {
    spec.combines_after = std::max<std::int64_t>(options_.primary_copies, 1);
  } else {
    if (request.combines) spec.combines_after = 1;
    const auto holder = std::ranges::find_if(folders_, [&](const std::filesystem::path& folder) {
      return spec.find_files(folder, request.name).has_value();
    });
    if (holder != folders_.end()) spec.folders = {*holder};
  }
  spec.limit.source =
      std::min(options_.sample_limit, options_.truncates_source ? options_.max_size.source : no_limit);
  // References stay whole, or BLEU would be that of their beginnings.
  if (request.purpose != Purpose::generation) spec.limit.target = options_.sample_limit;
  return spec;
}

Split ParallelTask::empty_split(const SplitRequest& request) const {
  return {.name = request.name,
          .shuffle = Shuffle::none,
          .max_size = options_.max_size,
          .padding = options_.padding,
          .is_streamed = request.streams};
}

Split ParallelTask::split_of_sentences(const ParallelSpec& spec, const std::vector<Tokens>& sentences,
                                       std::int64_t first_id) const {
  std::vector<Sample> samples;
  samples.reserve(sentences.size());
  for (const Tokens& sentence : sentences)
    samples.push_back(spec.make_sample(first_id + std::ssize(samples), sentence, {}));
  Split split = empty_split({"input"});
  split.corpora.push_back(corpus_of(std::move(samples), spec.languages.name()));
  return split;
}

}  // namespace ckpt::train
