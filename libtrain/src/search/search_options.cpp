#include "search/search_options.h"

#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt::train {

void SearchOptions::check() const {
  if ((top_k > 0 || top_p > 0) && !samples)
    throw Error("--sampling-topk and --sampling-topp need --sampling");
  if (top_k > 0 && top_p > 0) throw Error("give --sampling-topk or --sampling-topp, not both");
}

SearchOptions search_options_from(const Dict& settings, const std::string& source) {
  Options options;
  options.inherit({source, settings, {"generation"}});
  SearchOptions result{{options, "generation", ""}};
  result.check();
  const Dict known = options.settings();
  for (const auto& entry : settings.entries)
    if (!known.find(*entry.first.text()))
      throw Error(fmt::format("{}: {} is not a supported option of the search", source, repr(entry.first)));
  return result;
}

}  // namespace ckpt::train
