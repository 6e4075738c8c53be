#include "tasks/streaming.h"

#include "ckpt/error.h"
#include "ckpt/text.h"
#include "data/windows.h"
#include "host/messages.h"

namespace ckpt::train {

bool choose_streaming(const StreamingOptions& options, const Task& task, const std::string& subset) {
  constexpr std::int64_t most_planned = 5'000'000;
  if (options.always && options.never) throw Error("give only one of --streaming and --no-streaming");
  if (options.always || options.never) return options.always;

  const std::int64_t samples =
      estimate_samples(task.load({.name = subset, .purpose = Purpose::training, .streams = true}));
  if (samples <= most_planned) return false;
  note(
      "streaming, as '{}' has about {}: an epoch reads all folders together, in constant memory and not in "
      "fairseq's order; --no-streaming turns that off",
      subset, format_count(samples, "sample"));
  return true;
}

}  // namespace ckpt::train
