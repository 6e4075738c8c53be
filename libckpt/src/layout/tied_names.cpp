#include "layout/tied_names.h"

#include <algorithm>

#include "layout/folder_inventory.h"

namespace ckpt {
namespace {

std::vector<TiedAs> places_of(const Checkpoint& checkpoint, const Framework& framework,
                              std::span<const std::string_view> names) {
  const Value config = checkpoint.source.metadata["config"];
  std::vector<TiedAs> places;
  for (const std::string_view name : names)
    places.push_back(framework.tied_as ? framework.tied_as(config, name) : TiedAs::never);
  return places;
}

}  // namespace

std::vector<bool> restored_by_loader(const Checkpoint& checkpoint, const Framework& framework,
                                     std::span<const std::string_view> names) {
  const std::vector<TiedAs> places = places_of(checkpoint, framework, names);
  const TiedAs source = std::ranges::max(places);
  std::vector<bool> restored;
  for (const TiedAs place : places) restored.push_back(place != TiedAs::never && place < source);
  return restored;
}

std::vector<bool> may_share_bytes(const Checkpoint& checkpoint, const Framework& framework,
                                  std::span<const std::string_view> names) {
  if (!framework.tied_as) {
    const FolderFile* main = main_file(checkpoint.source);
    const std::string& format = (main && main->checkpoint ? *main->checkpoint : checkpoint).source.format;
    const bool has_links = format.starts_with("torch-") || format == "hdf5" || format == "dcp" ||
                           format == "deepspeed" || format.empty();
    return std::vector<bool>(names.size(), has_links);
  }
  std::vector<bool> shares = restored_by_loader(checkpoint, framework, names);
  const std::vector<TiedAs> places = places_of(checkpoint, framework, names);
  if (std::ranges::count(shares, true) > 0) shares[std::ranges::max_element(places) - places.begin()] = true;
  return shares;
}

}  // namespace ckpt
