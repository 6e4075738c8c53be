#include "tasks/parallel_task.h"

namespace ckpt::train {

void ParallelTask::limit_size(SampleSize limit) {
  options_.max_size = {std::min(max_size().source, limit.source), std::min(max_size().target, limit.target)};
}

std::filesystem::path ParallelTask::dictionary_path(const std::string& language) const {
  return folders_.front() / ("dict." + language + ".txt");
}

ParallelSpec ParallelTask::plain_spec(const LanguagePair& languages, const SplitRequest& request) const {
  ParallelSpec spec{.folder = folders_.front(),
                    .split = request.name,
                    .languages = languages,
                    .source_vocabulary = source_dictionary_.size(),
                    .target_vocabulary = target_dictionary_.size(),
                    .needs_target = request.purpose != Purpose::generation};
  if (request.purpose == Purpose::training) {
    spec.combines_after = std::max<std::int64_t>(options_.primary_copies, 1);
  } else if (request.combines) {
    spec.combines_after = 1;
  }
  if (options_.truncates_source) spec.source_limit = options_.max_size.source;
  return spec;
}

Split ParallelTask::empty_split(std::string name) const {
  return {.name = std::move(name),
          .shuffles_ties = false,
          .max_size = options_.max_size,
          .padding = options_.padding};
}

Split ParallelTask::split_of_sentences(const ParallelSpec& spec, const std::vector<Tokens>& sentences,
                                       std::int64_t first_id) const {
  std::vector<Sample> samples;
  samples.reserve(sentences.size());
  for (const Tokens& sentence : sentences) samples.push_back(spec.make_sample(first_id++, sentence, {}));
  Split split = empty_split("input");
  split.corpora.push_back({spec.languages.name(), std::make_shared<SampleList>(std::move(samples))});
  return split;
}

}  // namespace ckpt::train
