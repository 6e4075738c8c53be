#include "options/search_options.h"

#include <fmt/format.h>

#include "ckpt/error.h"

namespace ckpt::train {

void SearchOptions::check() const {
  if ((top_k > 0 || top_p > 0) && !samples)
    throw Error("--sampling-topk and --sampling-topp need --sampling");
}

SearchOptions configure_search(const OptionGroup& in) {
  Options& options = in.options();
  const Value* const stored = options.stored().values.find("generation_defaults");
  Dict defaults = stored && stored->dict() ? *stored->dict() : Dict();
  if (options.given("max-len-a") || options.given("max-len-b")) defaults.erase("max_new_tokens");
  if (in.flag("no-sampling", "search, even if the model's own settings say to sample"))
    for (const char* key : {"sampling", "sampling_topk", "sampling_topp"}) defaults.erase(key);
  options.preset(defaults);
  SearchOptions search{in};
  options.preset({});
  for (const Declaration& option : options.declarations()) defaults.erase(key_of(option.names.front()));
  if (!defaults.entries.empty())
    throw Error(options.stored().file,
                fmt::format("its generation settings {} are not supported", repr(defaults)),
                Hint("do without them all by --model-overrides \"{'generation_defaults': {}}\""));
  options.report_idle(search.new_tokens.has_value(), "with --max-new-tokens", {"max-len-a", "max-len-b"});
  options.report_idle(!search.new_tokens, "without --max-new-tokens", {"forced-eos"});
  return search;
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
