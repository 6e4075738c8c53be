#include "pack/base_search.h"

#include <fmt/format.h>

#include <cstdlib>

#include "ckpt/text.h"
#include "ckpt/url.h"
#include "io/destination.h"
#include "pack/opening.h"
#include "support/parallel.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

fs::path full_path(const fs::path& path) {
  std::error_code ignored;
  return (fs::absolute(path, ignored) / "").lexically_normal().parent_path();
}

/// Through any link, since a relative location starts where the pack really is.
fs::path real_folder_of(const fs::path& pack) {
  std::error_code ignored;
  return fs::weakly_canonical(full_path(pack), ignored).parent_path();
}

/// A base may be a pack with a base of its own. This ends a search that would go on, or round in circles.
class SearchBudget {
 public:
  explicit SearchBudget(const fs::path& pack) {
    constexpr int most_packs = 16;
    if (depth == 0) spent = 0;
    if (++spent > most_packs) throw Error(pack, "its bases lead through more packs than the limit of 16");
    ++depth;
  }
  SearchBudget(const SearchBudget&) = delete;
  SearchBudget& operator=(const SearchBudget&) = delete;
  ~SearchBudget() { --depth; }

 private:
  static inline thread_local int depth = 0;
  static inline thread_local int spent = 0;
};

std::vector<fs::path> places_to_look(const fs::path& pack, const Base& base) {
  std::vector<fs::path> places;
  const auto add_by_name = [&](const fs::path& folder) {
    const fs::path named = folder / fs::path(base.name).filename();
    places.push_back(named);
    places.push_back(named.extension() == extension ? folder / named.stem()
                                                    : fs::path(named.string() + std::string(extension)));
  };
  const std::string listed = environment("CKPT_BASE");
  for (const std::string_view place : split(listed, ":")) {
    if (place.empty()) continue;
    places.emplace_back(place);
    add_by_name(place);
  }
  const fs::path folder = real_folder_of(pack);
  for (const std::string& location : base.locations)
    places.push_back(location.starts_with("~/") ? fs::path(environment("HOME") + location.substr(1))
                                                : folder / location);
  add_by_name(folder);
  // No pack may send ckpt to a server.
  std::erase_if(places, is_url);
  return places;
}

/// Null if the candidate does not have it, under its own name or another.
InputFilePtr matching_file(const Candidate& candidate, const BaseFile& wanted) {
  const auto matches = [&](const InputFilePtr& file) {
    return file->size() == wanted.size && fingerprint_of(*file) == wanted.fingerprint;
  };
  if (candidate.file) return matches(candidate.file) ? candidate.file : nullptr;
  const auto open_if_matching = [&](const std::string& name) {
    const InputFilePtr file =
        candidate.folder->kind_of(name) == InputFolder::Kind::file ? candidate.folder->open(name) : nullptr;
    return file && matches(file) ? file : nullptr;
  };
  if (InputFilePtr file = open_if_matching(wanted.name)) return file;
  for (const std::string& name : candidate.folder->list()) {
    if (InputFilePtr file = open_if_matching(name)) return file;
  }
  return nullptr;
}

std::string description_of(const BaseFile& file) {
  return fmt::format("{} of {} bytes, with the XXH128 {}", file.name, format_count(file.size),
                     hexadecimal(file.hash));
}

struct OtherBase : Error {
  OtherBase(const fs::path& place, const fs::path& pack, const Base& base, const BaseFile& file)
      : Error(place,
              fmt::format("it is not the base of {}, which needs {}", pack.string(), description_of(file)),
              Hint{fmt::format("name {} as it was then", base.name)}),
        lacking(file) {}

  BaseFile lacking;
};

std::vector<InputFilePtr> files_at(const fs::path& place, const fs::path& pack, const Base& base) {
  const Candidate candidate = unpacked_candidate(place);
  std::vector<InputFilePtr> files;
  for (const BaseFile& wanted : base.files) {
    if (!files.emplace_back(matching_file(candidate, wanted))) throw OtherBase(place, pack, base, wanted);
  }
  return files;
}

}  // namespace

Base locate_base(const fs::path& base, const fs::path& output) {
  const fs::path path = full_path(base);
  Base located{.name = path.filename().string()};
  // A cache does not move with the pack.
  if (!is_in_cache(path))
    located.locations.push_back((real_folder_of(path.parent_path() / "x") / located.name)
                                    .lexically_relative(real_folder_of(output))
                                    .string());
  const std::string home = environment("HOME");
  const bool is_at_home = home.size() > 1 && path.string().starts_with(full_path(home).string() + '/');
  located.locations.push_back(is_at_home ? "~/" + path.lexically_relative(full_path(home)).string()
                                         : path.string());
  return located;
}

std::vector<InputFilePtr> find_base(const fs::path& pack, const Base& base, const fs::path& given) {
  if (base.files.empty()) return {};
  const SearchBudget budget(pack);
  if (!given.empty()) return files_at(given, pack, base);
  std::string obstacle;
  BaseFile needed = base.files.front();
  for (const fs::path& place : places_to_look(pack, base)) {
    std::error_code ignored;
    if (fs::equivalent(place, pack, ignored)) continue;
    try {
      if (fs::exists(place, ignored) || place_of(place)) return files_at(place, pack, base);
    } catch (const Error& error) {
      if (!obstacle.empty()) continue;
      const auto* other = dynamic_cast<const OtherBase*>(&error);
      if (other) needed = other->lacking;
      obstacle = fmt::format(" ({}: {})", fs::path(error.file()).lexically_normal().string(),
                             other ? "it differs" : error.cause());
    }
  }
  throw Error(pack,
              fmt::format("its base {} is missing{}: it needs {}",
                          base.locations.empty() ? base.name : base.locations.back(), obstacle,
                          description_of(needed)),
              Hint{"put it beside the pack, or name it with CKPT_BASE or unpack's --base"});
}

void check_base_hashes(const Archive& archive, Progress& progress) {
  const Base& base = archive.contents().base;
  std::uint64_t total = 0;
  for (const BaseFile& file : base.files) total += file.size;
  progress.begin("checking the base", total);
  parallel_for(base.files.size(), [&](std::size_t index) {
    const InputFile& file = *archive.bases()[index];
    if (hash_of(file, progress) != base.files[index].hash)
      throw OtherBase(file.path(), archive.file().path(), base, base.files[index]);
  });
}

std::optional<PackBase> report_of(const Base& base) {
  if (base.files.empty()) return std::nullopt;
  PackBase report{base.name};
  for (const BaseFile& file : base.files)
    report.files.push_back({file.name, file.size, hexadecimal(file.hash)});
  return report;
}

}  // namespace ckpt::packs
