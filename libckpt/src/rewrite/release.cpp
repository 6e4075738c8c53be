// What sets a release apart from any other rewrite.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/secret_text.h"
#include "analysis/secrets.h"
#include "layout/parameters.h"
#include "model/views.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {

void blank_secrets(Rewrite& draft, bool scrub) {
  std::set<std::string> known = find_in_text(draft.checkpoint, credentials_in).texts;
  if (!known.empty()) {
    // A credential goes wherever else it stands, unless it is so short that it may be another word too.
    constexpr std::size_t shortest_unique = 12;
    std::erase_if(known, [](const std::string& text) { return text.size() < shortest_unique; });
    const auto places = blank_in_text(draft.checkpoint, [&](std::string_view text, std::string_view key) {
      std::vector<std::string_view> parts = credentials_in(text, key);
      for (const std::string& secret : known) {
        for (std::size_t at = text.find(secret); at != text.npos; at = text.find(secret, at + secret.size()))
          parts.push_back(text.substr(at, secret.size()));
      }
      return parts;
    });
    draft.notes.push_back(fmt::format("Blanked the credentials in {}.", list_some(places, 6)));
  }
  if (!scrub) return;
  const auto places = blank_in_text(draft.checkpoint, personal_parts_of);
  draft.notes.push_back(places.empty()
                            ? "--scrub found no path or user name."
                            : fmt::format("Removed the paths and user names in {}.", list_some(places, 6)));
}

void refuse_diverged(const Inventory& inventory, const std::vector<WeightFacts>& facts) {
  std::vector<std::string> paths;
  for (std::size_t name = 0; name < facts.size(); ++name) {
    const NamedTensor& named = inventory.tensors[name];
    if (!facts[name].has_non_finite || !shows_divergence(named)) continue;
    const Statistics values = statistics(stored_values(named.tensor())).value_or(Statistics());
    if (values.nans > 0 || !may_hold_infinity(named, values)) paths.push_back(named.path);
    // A model that has diverged is mostly NaN, and a few names say enough.
    if (paths.size() == 3) break;
  }
  if (paths.empty()) return;
  throw Error(fmt::format("the model has diverged: there is NaN or infinity in {}", join(paths, ", ")),
              Hint{"release an earlier checkpoint; `ckpt strip` and `ckpt cast` take this one as it is"});
}

}  // namespace ckpt
