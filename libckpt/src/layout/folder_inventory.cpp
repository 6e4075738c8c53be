#include "layout/folder_inventory.h"

#include <algorithm>
#include <array>
#include <set>

#include "support/strings.h"

namespace ckpt {
namespace {

/// A file of weights has sections of its own. Any other is one section.
void add_file(Inventory& whole, const FolderFile& file) {
  Inventory part = take_inventory(*file.checkpoint);
  std::vector<Section>& sections = whole.layout.sections;
  const std::size_t first_section = sections.size();
  const auto in_file = [&](const std::string& path) {
    return path.empty() ? file.name : file.name + '/' + path;
  };
  const bool has_sections = file.role == FileRole::weights;
  if (!has_sections)
    part.layout.sections = {{.role = file.role == FileRole::optimizer ? Role::optimizer : Role::other}};
  for (Section& section : part.layout.sections) {
    section.name = in_file(section.path.empty() && section.key_prefix.empty() ? "" : section.name);
    section.path = in_file(section.path);
    sections.push_back(std::move(section));
  }
  const std::string prefix = component_prefix(file);
  const std::size_t first_tensor = whole.tensors.size();
  for (NamedTensor& named : part.tensors) {
    named.path = in_file(named.path);
    named.section = first_section + (has_sections ? named.section : 0);
    named.role = sections[named.section].role;
    named.is_model = named.is_model && has_sections;
    if (named.is_weight()) named.name.insert(0, prefix);
    whole.tensors.push_back(std::move(named));
  }
  if (!has_sections) return;
  for (Ema& ema : part.emas) {
    ema.section += first_section;
    for (Ema::Twins& twins : ema.twins) twins = {twins.average + first_tensor, twins.live + first_tensor};
    for (std::size_t& live : ema.lacking) live += first_tensor;
    whole.emas.push_back(std::move(ema));
  }
}

}  // namespace

std::string_view name_of(FileRole role) {
  constexpr std::array<std::string_view, 12> names = {"weights",   "optimizer", "state",      "settings",
                                                      "tokenizer", "variant",   "superseded", "checkpoint",
                                                      "log",       "hidden",    "link",       "other"};
  return names.at(static_cast<std::size_t>(role));
}

std::string component_prefix(const FolderFile& file) {
  // By its folder, so that `unet.conv_in.weight` is one name in every format.
  return replace_all(file.name.substr(0, file.name.rfind('/')), "/", ".") + '.';
}

Inventory take_whole_inventory(const Checkpoint& checkpoint) {
  Inventory whole = take_inventory(checkpoint);
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.checkpoint && !file.is_main) add_file(whole, file);
  }
  return whole;
}

const FolderFile* main_file(const Source& source) {
  const auto found = std::ranges::find_if(source.folder, &FolderFile::is_main);
  return found == source.folder.end() ? nullptr : &*found;
}

const FolderFile* file_at(const Source& source, std::string_view path) {
  for (std::size_t end = 0; !source.folder.empty() && end != path.npos;) {
    end = path.find('/', end + 1);
    const std::string_view name = path.substr(0, end);
    const auto found = std::ranges::lower_bound(
        source.folder, name, {}, [](const FolderFile& file) { return std::string_view(file.name); });
    if (found != source.folder.end() && found->name == name && found->checkpoint && !found->is_main)
      return &*found;
  }
  return nullptr;
}

std::vector<std::string> top_names(const Source& source, const std::vector<std::string>& names) {
  const auto top_of = [](const std::string& name) { return name.substr(0, name.find('/') + 1); };
  const std::set<std::string_view> listed(names.begin(), names.end());
  std::set<std::string> mixed = {""};
  for (const FolderFile& file : source.folder) {
    if (!listed.contains(file.name)) mixed.insert(top_of(file.name));
  }
  std::vector<std::string> tops;
  for (const std::string& name : names) {
    std::string top = mixed.contains(top_of(name)) ? name : top_of(name) + '*';
    if (tops.empty() || tops.back() != top) tops.push_back(std::move(top));
  }
  return tops;
}

bool has_tensors(const FolderFile& file) { return file.checkpoint || file.is_main || !file.index.empty(); }

std::uint64_t other_file_bytes(const Source& source) {
  std::uint64_t total = 0;
  for (const FolderFile& file : source.folder) {
    if (!has_tensors(file) && file.name != "config.json") total += file.size();
  }
  return total;
}

}  // namespace ckpt
