#include "layout/ema_twins.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ckpt/text.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Tensors whose key speaks of an EMA: a section, or the names of one that start with `key` and a dot.
struct Suspect {
  std::size_t section;
  std::string key;
  bool is_prefix;
  std::vector<std::size_t> members;
};

/// The weights of a section whose names start with `prefix`.
struct Network {
  std::size_t section;
  std::string prefix;

  auto operator<=>(const Network&) const = default;
};

/// What twins agree on. Latent diffusion's EMA drops the dots from its names.
std::string twin_key(std::string_view name, const NamedTensor& named) {
  return replace_all(name, ".", "") + format_shape(named.shape());
}

/// What is left of `netG_ema` or `ema_model_state_dict`: the name of its network.
std::string without_ema_words(std::string_view key) {
  const std::string lower = lower_case(key);
  std::string rest;
  for (const std::string_view word : split(lower, "_-. ")) {
    if (!is_one_of(word, {"ema", "swa", "state", "dict"})) rest += word;
  }
  return rest;
}

std::vector<Suspect> find_suspects(const Inventory& inventory) {
  std::vector<Suspect> suspects;
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> positions;
  for (std::size_t index = 0; index < inventory.tensors.size(); ++index) {
    const NamedTensor& named = inventory.tensors[index];
    if (!named.is_weight()) continue;
    const Section& section = inventory.layout.sections[named.section];
    const std::string_view name = named.name;
    const std::string_view prefix = section.may_be_ema ? "" : name.substr(0, name.find('.'));
    if (!section.may_be_ema && (!named.state_dict || prefix == name || !names_ema(prefix))) continue;
    const auto [slot, is_new] = positions.try_emplace({named.section, prefix}, suspects.size());
    if (is_new) {
      suspects.push_back({named.section,
                          std::string(section.may_be_ema ? last_part(section.path, "/") : prefix),
                          !prefix.empty()});
    }
    suspects[slot->second].members.push_back(index);
  }
  // A framework lists the copy that holds the average first.
  std::ranges::stable_sort(suspects, {}, &Suspect::section);
  return suspects;
}

class TwinFinder {
 public:
  TwinFinder(const Inventory& inventory, const std::vector<Suspect>& suspects) : inventory_(inventory) {
    std::vector<bool> is_suspect(inventory.tensors.size());
    for (const Suspect& suspect : suspects) {
      for (const std::size_t member : suspect.members) is_suspect[member] = true;
    }
    for (std::size_t index = 0; index < is_suspect.size(); ++index) {
      if (inventory.tensors[index].is_weight() && !is_suspect[index]) add_live(index);
    }
  }

  std::optional<Ema> match(const Suspect& suspect) const {
    std::vector<Vote> best;
    for (const auto& [helper, averages] : by_helper_key(suspect)) {
      for (Vote& vote : count_votes(suspect, averages)) {
        if (!best.empty() && vote.rank() > best.front().rank()) best.clear();
        if (best.empty() || vote.rank() == best.front().rank()) best.push_back(std::move(vote));
      }
    }
    if (best.empty()) return std::nullopt;
    Ema ema{.twins = best.front().twins};
    std::vector<bool> is_taken(inventory_.tensors.size());
    for (const Vote& vote : best) {
      // One network can be reached by two spellings, with and without a helper's key.
      if (is_taken[vote.twins.front().live]) continue;
      for (const Ema::Twins& twins : vote.twins) is_taken[twins.live] = true;
      ema.networks.push_back(describe(*vote.network));
    }
    std::ranges::copy_if(networks_.at(*best.front().network), std::back_inserter(ema.lacking),
                         [&](std::size_t live) { return !is_taken[live]; });
    return ema;
  }

 private:
  struct Vote {
    const Network* network;
    std::vector<Ema::Twins> twins;
    bool is_named = false;

    std::pair<bool, std::size_t> rank() const { return {is_named, twins.size()}; }
  };
  using Averages = std::vector<std::pair<std::string, std::size_t>>;

  void add_live(std::size_t index) {
    constexpr int longest_prefix = 2;
    const NamedTensor& named = inventory_.tensors[index];
    const std::string name = without_wrappers(named.name);
    for (std::size_t cut = 0, parts = 0; parts <= longest_prefix; ++parts) {
      const auto network = networks_.try_emplace({named.section, name.substr(0, cut)}).first;
      network->second.push_back(index);
      live_[twin_key(name.substr(cut), named)].emplace_back(&network->first, index);
      cut = name.find('.', cut) + 1;
      if (cut == 0) break;
    }
  }

  /// Helper classes keep the values one key further down, as in `shadow.fc.weight`.
  std::map<std::string, Averages> by_helper_key(const Suspect& suspect) const {
    std::map<std::string, Averages> groups;
    for (const std::size_t member : suspect.members) {
      const NamedTensor& named = inventory_.tensors[member];
      const std::string name =
          without_wrappers(named.name.substr(suspect.is_prefix ? suspect.key.size() + 1 : 0));
      // ema-pytorch saves the live network there, beside the average.
      if (name.starts_with("online_model.")) continue;
      groups[""].emplace_back(twin_key(name, named), member);
      if (const std::size_t dot = name.find('.'); dot != name.npos)
        groups[name.substr(0, dot)].emplace_back(twin_key(without_wrappers(name.substr(dot + 1)), named),
                                                 member);
    }
    std::erase_if(groups, [&, total = groups[""].size()](const auto& group) {
      return 2 * group.second.size() < total && !names_ema(group.first);
    });
    return groups;
  }

  std::vector<Vote> count_votes(const Suspect& suspect, const Averages& averages) const {
    std::map<Network, Vote> votes;
    for (const auto& [key, average] : averages) {
      const auto found = live_.find(key);
      if (found == live_.end()) continue;
      for (const auto& [network, live] : found->second) {
        if (suspect.is_prefix && network->section != suspect.section) continue;
        votes.try_emplace(*network, Vote{network}).first->second.twins.push_back({average, live});
      }
    }
    // Counters are the helper's own, and have no twins to find.
    const auto arrays = static_cast<std::size_t>(std::ranges::count_if(
        averages, [&](const auto& average) { return !inventory_.tensors[average.second].shape().empty(); }));
    const std::string wanted = without_ema_words(suspect.key);
    std::vector<Vote> passed;
    for (auto& [network, vote] : votes) {
      const std::string name = without_ema_words(last_part(describe(network), "/"));
      vote.is_named = !wanted.empty() && (name == wanted || name == "online" + wanted);
      if (2 * vote.twins.size() > arrays && (vote.is_named || may_be_unnamed_twin(vote)))
        passed.push_back(std::move(vote));
    }
    return passed;
  }

  /// Two layers or blocks of one model are often alike, so a part of a section must be most of it.
  bool may_be_unnamed_twin(const Vote& vote) const {
    const Network& network = *vote.network;
    if (network.prefix.empty()) return true;
    const auto is_nested = [&](const Ema::Twins& twins) {
      return contains(without_wrappers(inventory_.tensors[twins.live].name).substr(network.prefix.size()),
                      ".");
    };
    if (network.prefix.starts_with("ema") || std::ranges::none_of(vote.twins, is_nested)) return false;
    const NamedTensor& first = inventory_.tensors[vote.twins.front().live];
    const bool has_own_key = first.path.starts_with(
        join_path(inventory_.layout.sections[network.section].path, split(network.prefix, ".").front()) +
        '/');
    const auto elements = [&](const Network& part) {
      std::uint64_t total = 0;
      for (const std::size_t live : networks_.at(part))
        total += inventory_.tensors[live].tensor().element_count();
      return total;
    };
    return has_own_key || 2 * elements(network) > elements({network.section, ""});
  }

  std::string describe(const Network& network) const {
    const Section& section = inventory_.layout.sections[network.section];
    if (network.prefix.empty()) return section.name;
    return join_path(section.path, network.prefix.substr(0, network.prefix.size() - 1));
  }

  const Inventory& inventory_;
  std::map<Network, std::vector<std::size_t>> networks_;
  std::unordered_map<std::string, std::vector<std::pair<const Network*, std::size_t>>> live_;
};

}  // namespace

std::optional<std::string> ema_ambiguity(const Inventory& inventory, bool to_apply) {
  std::map<std::string_view, const Section*> averages;
  for (const Ema& ema : inventory.emas) {
    const Section& section = inventory.layout.sections[ema.section];
    if (ema.networks.size() > 1)
      return "the EMA in " + section.name + " fits " + join(ema.networks, " and ") + " alike";
    const auto [first, is_new] = averages.emplace(ema.networks.front(), &section);
    // Where a framework names its copies, the first is the one.
    if (to_apply && !is_new && first->second->ema_use == EmaUse::unknown)
      return first->second->name + " and " + section.name + " are both an EMA of " + ema.networks.front();
  }
  return std::nullopt;
}

void find_emas(Inventory& inventory) {
  const std::vector<Suspect> suspects = find_suspects(inventory);
  // No trainer keeps more, and each is compared with every network.
  constexpr std::size_t most_suspects = 64;
  if (suspects.empty() || suspects.size() > most_suspects) return;
  const TwinFinder finder(inventory, suspects);
  std::vector<Section>& sections = inventory.layout.sections;
  for (const Suspect& suspect : suspects) {
    std::optional<Ema> ema = finder.match(suspect);
    if (!ema) continue;
    ema->section = suspect.is_prefix ? sections.size() : suspect.section;
    if (suspect.is_prefix) {
      const std::string path = sections[suspect.section].path;
      sections.push_back({join_path(path, suspect.key + ".*"), Role::ema, path, suspect.key + '.'});
    }
    sections[ema->section].role = Role::ema;
    for (const std::size_t member : suspect.members) {
      NamedTensor& named = inventory.tensors[member];
      named.role = Role::ema;
      named.section = ema->section;
      if (suspect.is_prefix) named.name.erase(0, suspect.key.size() + 1);
    }
    inventory.emas.push_back(std::move(*ema));
  }
}

}  // namespace ckpt
