#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "ckpt/url.h"
#include "ckpt/warning.h"
#include "container/output_files.h"
#include "converters/pack.h"
#include "io/destination.h"
#include "io/output_file.h"
#include "io/tree_commit.h"
#include "pack/base_search.h"
#include "pack/damage.h"
#include "pack/opening.h"
#include "pack/packed_file.h"

namespace ckpt::packs {
namespace {

namespace fs = std::filesystem;

/// An entry, with its name in the output. That is empty if it is the output.
struct Chosen {
  const Entry* entry;
  std::string name;
  /// Where it leads from its own folder, if it is written as a link.
  fs::path link;
};

std::vector<Chosen> choose(const Archive& archive, const std::string& inside) {
  const Contents& contents = archive.contents();
  const std::string top =
      inside.empty() && contents.is_one_file() ? contents.main : followed(contents, inside);
  const std::string prefix = top.empty() ? "" : top + '/';
  std::vector<Chosen> chosen;
  for (const Entry& entry : contents.entries) {
    if (entry.name == top && entry.is_file()) return {{&entry, ""}};
    if (!entry.name.starts_with(prefix)) continue;
    Chosen item{&entry, entry.name.substr(prefix.size())};
    if (entry.kind == Entry::Kind::link) {
      item.entry = &contents.entries[entry.target];
      // A link whose file stays in the pack becomes that file.
      if (item.entry->name.starts_with(prefix)) {
        item.link =
            ("/" / fs::path(item.entry->name)).lexically_relative(("/" / fs::path(entry.name)).parent_path());
      } else if (!item.entry->is_file()) {
        continue;
      }
    }
    chosen.push_back(std::move(item));
  }
  if (chosen.empty())
    throw Error(archive.file().path() / inside, "the pack has no such file",
                Hint{"`ckpt unpack --dry-run` lists its files"});
  return chosen;
}

bool is_written(const Chosen& item) { return item.entry->is_file() && item.link.empty(); }

/// Within what the umask has left of a new file's mode. A file system that keeps neither is no reason to
/// fail.
void restore_mode_and_time(const fs::path& path, const Entry& entry) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return;
  const mode_t allowed = status.st_mode | (status.st_mode & 0444) >> 2;
  ::chmod(path.c_str(), (entry.mode | S_IRUSR) & allowed & 0777);
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {static_cast<time_t>(entry.modified), 0}}};
  ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
}

class Unpacker {
 public:
  Unpacker(const fs::path& path, const fs::path& output, const UnpackOptions& options, Progress& progress)
      : output_(output), options_(options), progress_(progress), report_{output, options.dry_run} {
    const Place place = required_place(path);
    archive_ = open_archive(place.pack, options.base);
    chosen_ = choose(*archive_, place.inside);
  }

  UnpackReport run() && {
    if (!options_.dry_run || !output_.empty()) check_output();
    if (!options_.base.empty() && archive_->bases().empty())
      report_.warnings.push_back(coded("no_effect", "--base has no effect, since the pack needs none"));
    check_base_hashes(*archive_, progress_);
    if (options_.skip_damaged) leave_out_damaged();
    report_.input_bytes = archive_->file().size();
    for (const Chosen& item : chosen_) {
      if (!is_written(item)) continue;
      report_.files.push_back(
          {is_one_file() ? item.entry->name : item.name, item.entry->size, hexadecimal(item.entry->hash)});
      report_.output_bytes = checked_add(report_.output_bytes, item.entry->size);
    }
    if (!options_.dry_run) write_or_explain();
    if (report_.lost.empty() && !has_both_indexes(archive_->file(), archive_->index()))
      report_.warnings.push_back(coded(
          "damaged_input", "one of the pack's two indexes is damaged or cut off; pack these files anew"));
    return std::move(report_);
  }

 private:
  bool is_one_file() const { return chosen_.front().name.empty(); }

  /// A folder is listed only if it would not be made anyway.
  std::vector<std::string> names() const {
    std::set<std::string> all;
    for (const Chosen& item : chosen_) all.insert(item.name);
    std::vector<std::string> listed;
    for (const Chosen& item : chosen_) {
      const auto next = all.lower_bound(item.name + '/');
      std::error_code ignored;
      const bool is_made = (next != all.end() && next->starts_with(item.name + '/')) ||
                           fs::is_directory(output_ / item.name, ignored);
      if (item.entry->is_file() || !item.link.empty() || !is_made) listed.push_back(item.name);
    }
    std::ranges::stable_sort(listed, {}, arrival_rank);
    return listed;
  }

  void check_output() const {
    std::vector<fs::path> replaced = {output_};
    if (!is_one_file()) {
      const std::vector<std::string> all = names();
      for (const auto& [name, stamp] :
           find_old_output(output_, all, replacing_model(all, options_.overwrite)).stamps)
        replaced.push_back(output_ / name);
    }
    for (const fs::path& path : replaced) {
      const auto is_at_path = [&](const InputFile& file) {
        const std::optional<Place> place = place_of(file.path());
        std::error_code ignored;
        return fs::equivalent(place ? place->pack->path() : file.path(), path, ignored);
      };
      if (is_at_path(archive_->file())) throw Error(path, "it is the input", Hint{"give another path"});
      for (const InputFilePtr& base : archive_->bases()) {
        if (is_at_path(*base)) throw Error(path, "it is the pack's base", Hint{"give another path"});
      }
    }
    if (is_one_file()) check_writable(output_, options_.overwrite);
  }

  [[noreturn]] void refuse_damage(const Damage& damage) const {
    const Hint hint{is_one_file() ? "`ckpt recover` saves the other tensors"
                                  : "--skip-damaged writes the files that are whole, and `ckpt recover "
                                    "PACK/FILE` saves the other tensors of one"};
    if (damage.is_truncated) throw Truncated(archive_->file().path(), damage.describe(*archive_), hint);
    throw ChecksumMismatch(archive_->file().path(), damage.describe(*archive_), hint);
  }

  void leave_out_damaged() {
    const Damage damage = find_damage(*archive_, progress_);
    std::vector<Chosen> whole;
    for (const Chosen& item : chosen_) {
      const auto index = static_cast<std::size_t>(item.entry - archive_->contents().entries.data());
      if (std::ranges::binary_search(damage.files, index)) {
        report_.lost.push_back(item.name);
      } else {
        whole.push_back(item);
      }
    }
    if (report_.lost.empty()) return;
    if (std::ranges::none_of(whole, is_written)) refuse_damage(damage);
    chosen_ = std::move(whole);
    report_.warnings.push_back(
        coded("incomplete", "files are left out, since " + damage.describe(*archive_)));
  }

  void write_or_explain() {
    const auto explain = [&] {
      if (const Damage damage = find_damage(*archive_, progress_); !damage.paths.empty())
        refuse_damage(damage);
    };
    try {
      write();
    } catch (const ChecksumMismatch&) {
      explain();
      throw;
    } catch (const Truncated&) {
      explain();
      throw;
    }
  }

  void write() {
    progress_.begin("unpacking", report_.output_bytes);
    if (is_one_file()) return write_entry(*chosen_.front().entry, output_, options_.overwrite);
    const fs::path folder = resolved_folder(output_);
    std::error_code ignored;
    check_room(fs::exists(folder, ignored) ? folder : folder.parent_path(), report_.output_bytes, output_);
    const std::vector<std::string> all = names();
    write_tree(all, output_, replacing_model(all, options_.overwrite), [&](const fs::path& staging) {
      for (const Chosen& item : chosen_) write_item(item, staging / item.name);
    });
  }

  void write_item(const Chosen& item, const fs::path& path) {
    std::error_code error;
    if (!item.link.empty()) {
      fs::create_symlink(item.link, path, error);
    } else if (!item.entry->is_file()) {
      fs::create_directories(path, error);
    } else {
      write_entry(*item.entry, path, false);
      if (!item.entry->placements.empty()) archive_->know(*item.entry, open_file(path));
    }
    if (error) throw Error(path, "cannot create it: " + error.message() + "; nothing was changed");
  }

  void write_entry(const Entry& entry, const fs::path& path, bool overwrite) {
    OutputFile file(path, overwrite);
    file.reserve(entry.size);
    restore(archive_, entry, progress_, [&](std::uint64_t offset, Bytes bytes) {
      file.write(offset, bytes);
      // Well behind the pieces that other threads are still writing.
      const std::uint64_t steps = (offset + bytes.size()) / flush_step;
      if (steps > offset / flush_step && steps >= 2) file.start_flush((steps - 2) * flush_step, flush_step);
    });
    file.commit();
    restore_mode_and_time(path, entry);
  }

  fs::path output_;
  const UnpackOptions& options_;
  Progress& progress_;
  UnpackReport report_;
  ArchivePtr archive_;
  std::vector<Chosen> chosen_;
};

}  // namespace
}  // namespace ckpt::packs

namespace ckpt {

UnpackReport unpack(const std::filesystem::path& path, const std::filesystem::path& output,
                    const UnpackOptions& options, Progress& progress) {
  return blaming(concealed(path), [&] { return packs::Unpacker(path, output, options, progress).run(); });
}

}  // namespace ckpt
