#include "tasks/block_task.h"

#include <map>

namespace ckpt::train {

BlockTask::BlockTask(RunningTextOptions options, Folders folders, std::int64_t positions)
    : options_(std::move(options)),
      folders_(std::move(folders)),
      positions_(static_cast<std::int32_t>(positions)),
      dictionary_(task_dictionary(options_.in.options(), folders_, "dict.txt", Side::target)) {
  options_.shortening.report_idle();
}

TokenLines BlockTask::open_lines(const SplitRequest& request) const {
  TokenLines lines;
  for (const SplitPart& part : find_parts(folders_, "", request))
    lines.append(part.folder / part.name, dictionary_.size());
  return lines;
}

BlockSpec BlockTask::block_spec(const SplitRequest& request, std::int32_t size, bool adds_bos) const {
  const std::map<std::string, BreakMode> modes{{"none", BreakMode::none},
                                               {"complete", BreakMode::complete},
                                               {"complete_doc", BreakMode::complete_doc},
                                               {"eos", BreakMode::eos}};
  const BreakMode mode = modes.at(options_.break_mode);
  const std::int32_t room = options_.sample_limit - adds_bos;
  const auto context = static_cast<std::int32_t>(request.context_window);
  return {.mode = mode,
          .size = std::min(size, room) - context,
          // fairseq never tells these lines the epoch, so a crop stays where it is.
          .shortening = options_.shortening.for_split(request, options_.tokens_per_sample - context, 0),
          .line_limit = mode == BreakMode::none ? no_limit : room,
          .adds_bos = adds_bos};
}

Split BlockTask::split_of(const SplitRequest& request, Corpus corpus, std::string_view limit_flag) const {
  return {.name = request.name,
          .corpora = {std::move(corpus)},
          .shuffle = Shuffle::scatter,
          .max_size = max_size(),
          .limit_flags = {limit_flag, limit_flag},
          .padding = {.source_left = false},
          .is_streamed = request.streams};
}

}  // namespace ckpt::train
