#include "runs/member.h"

#include <algorithm>

#include "analysis/digests.h"
#include "analysis/ledger.h"
#include "container/format.h"
#include "container/json_values.h"
#include "layout/folder_inventory.h"
#include "runs/save_names.h"
#include "support/strings.h"

namespace ckpt {
namespace {

namespace fs = std::filesystem;

/// A folder less some of what lies directly in it.
class PartOfFolder final : public InputFolder {
 public:
  PartOfFolder(InputFolderPtr whole, std::set<std::string> left_out)
      : InputFolder(whole->path()), whole_(std::move(whole)), left_out_(std::move(left_out)) {}

  Kind kind_of(const std::string& name) const override {
    return left_out_.contains(name) ? Kind::absent : whole_->kind_of(name);
  }
  std::optional<fs::path> link_target(const std::string& name) const override {
    return whole_->link_target(name);
  }
  std::vector<std::string> list() const override {
    std::vector<std::string> names = whole_->list();
    std::erase_if(names, [&](const std::string& name) { return left_out_.contains(name); });
    return names;
  }
  InputFilePtr open(const std::string& name) const override { return whole_->open(name); }
  InputFolderPtr subfolder(const std::string& name) const override { return whole_->subfolder(name); }

 private:
  InputFolderPtr whole_;
  std::set<std::string> left_out_;
};

Checkpoint open_place(const Place& place) {
  const ReadOptions options{.verify_checksums = false};
  // Not by its path, which would open an archive, and so count it among the saves that may be removed.
  if (place.left_out.empty()) return open_checkpoint(candidate_at(place.top().path), options);
  return open_checkpoint(
      candidate_in(std::make_shared<PartOfFolder>(open_folder(place.top().path), place.left_out)), options);
}

std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) { return (hash ^ value) * 0x100000001B3 + 1; }

void measure(const Inventory& inventory, std::uint64_t file_bytes, Member& member) {
  const std::vector<std::uint64_t> shares = file_shares(inventory, draw_up_ledger(inventory, file_bytes));
  bool has_checksums = true;
  for (std::size_t index = 0; index < shares.size(); ++index) {
    const NamedTensor& named = inventory.tensors[index];
    member.shown.by_role.at(static_cast<std::size_t>(named.role)) += shares[index];
    if (!named.is_weight() || named.is_for_loader()) continue;
    // Sums, so that the order of the names does not matter.
    std::uint64_t hash = std::hash<std::string>()(named.name);
    for (const std::int64_t extent : named.shape()) hash = mixed(hash, static_cast<std::uint64_t>(extent));
    const std::optional<std::uint32_t> checksum = declared_checksum(named.tensor());
    member.model += hash;
    member.weights += mixed(hash, checksum.value_or(0));
    has_checksums = has_checksums && checksum;
  }
  if (!has_checksums) member.weights = 0;
}

/// Plain SGD has no tensors, and still a trainer cannot resume without its entry.
bool holds_optimizer(const Checkpoint& checkpoint, const Layout& layout) {
  return layout.first(Role::optimizer) ||
         std::ranges::count(checkpoint.source.folder, FileRole::optimizer, &FolderFile::role) > 0 ||
         std::ranges::any_of(split(layout.framework->optimizer, " "), [&](std::string_view path) {
           const Value state = path.empty() ? Value() : checkpoint.root.at(path);
           return state.fields() || (state.sequence() && !state.sequence()->items.empty());
         });
}

bool is_written_by_trainer(const FolderFile& file, const Checkpoint& checkpoint, const Layout& layout) {
  const FolderFile* main = main_file(checkpoint.source);
  if (file.is_main || (main && file.index == main->name)) return true;
  if (file.role == FileRole::optimizer) return file.checkpoint != nullptr;
  if (file.role == FileRole::state) return true;
  // The Trainer's own files lie beside those of whichever library made the model.
  const Framework& trainer = *std::ranges::find(all_frameworks(), "huggingface", &Framework::name);
  return std::ranges::any_of(std::array{&trainer, layout.framework}, [&](const Framework* framework) {
    return std::ranges::any_of(split(framework->saved_files, " "), [&](std::string_view glob) {
      return matches_glob(std::string(glob), file.name);
    });
  });
}

void read_folder(const Checkpoint& checkpoint, const Layout& layout, Member& member) {
  const std::vector<std::string> optimizer_files = optimizer_files_of(checkpoint);
  for (const FolderFile& file : checkpoint.source.folder) {
    if (std::ranges::binary_search(optimizer_files, file.name)) member.strippable_bytes += file.size();
    if (member.foreign_file.empty() && !is_written_by_trainer(file, checkpoint, layout))
      member.foreign_file = file.name;
  }
  if (!member.place.left_out.empty()) member.foreign_file = *member.place.left_out.begin();
}

Value trainer_state_of(const Source& source) {
  const auto file = std::ranges::find(source.folder, "trainer_state.json", &FolderFile::name);
  if (file == source.folder.end() || !file->contents) return {};
  return blaming(source.path / file->name, [&] { return read_json(*file->contents); });
}

void note_needs(const Source& source, Member& member) {
  if (member.place.top().is_folder() || member.place.top().is_link()) return;
  for (const fs::path& path : source.files) {
    const auto file = path == member.place.top().path ? std::nullopt : target_file(path);
    if (file) member.needs.push_back(file->id);
  }
}

/// False if it holds no more than data or settings.
bool read_contents(const RunOptions& options, Member& member) {
  const Checkpoint checkpoint = open_place(member.place);
  const Source& source = checkpoint.source;
  const Inventory inventory = take_whole_inventory(checkpoint);
  const Layout& layout = inventory.layout;
  const bool is_surely_one =
      !source.folder.empty() || is_surely_checkpoint_file(member.name()) || speaks_of_model(member.name());
  if (source.folder.empty() &&
      (inventory.tensors.empty() || checkpoint.root.record() || layout.name == "unknown"))
    return !inventory.tensors.empty() && speaks_of_model(member.name());
  if (!is_surely_one && source.format == "hdf5" && layout.framework->name.empty()) return false;

  RunCheckpoint& shown = member.shown;
  shown.format = source.format;
  shown.layout = layout.name;
  shown.has_optimizer = holds_optimizer(checkpoint, layout);
  measure(inventory, source.bytes, member);
  if (member.name().ends_with(".ckpack") && source.bytes > member.place.top().size) {
    // The roles share the pack as they share what it holds.
    const double kept = static_cast<double>(member.place.top().size) / static_cast<double>(source.bytes);
    for (std::uint64_t& bytes : shown.by_role)
      bytes = static_cast<std::uint64_t>(static_cast<double>(bytes) * kept);
  }
  note_needs(source, member);
  if (!source.folder.empty()) {
    read_folder(checkpoint, layout, member);
  } else if (source.format.starts_with("torch-") && source.files.size() == 1) {
    member.strippable_bytes = shown.bytes_of(Role::optimizer);
  }
  const std::string name = shown.link_to.empty() ? member.name() : shown.link_to.filename().string();
  member.record = training_record({checkpoint, name, trainer_state_of(source), options.metric});
  shown.step = member.record.step;
  shown.epoch = member.record.epoch;
  if (member.record.score) shown.metric = {member.record.metric, *member.record.score};
  for (const FolderFile& file : source.folder) {
    if (file.failure && file.role != FileRole::superseded && file.role != FileRole::variant)
      std::rethrow_exception(file.failure);
  }
  return true;
}

}  // namespace

std::vector<std::string> optimizer_files_of(const Checkpoint& checkpoint) {
  std::vector<std::string> names;
  // DeepSpeed's own folders keep the weights in their optimizer's files.
  if (!is_model_tree(checkpoint.source)) return names;
  for (const FolderFile& file : checkpoint.source.folder) {
    if (file.role == FileRole::optimizer && file.checkpoint && !file.is_main) names.push_back(file.name);
  }
  return names;
}

std::optional<Member> read_member(const Place& place, const RunOptions& options) {
  const DiskFile& top = place.top();
  Member member{.shown = {.path = top.path}, .place = place, .numbered = parse_numbered_name(top.name())};
  if (std::error_code ignored; top.is_link()) member.shown.link_to = fs::read_symlink(top.path, ignored);
  try {
    return read_contents(options, member) ? std::optional(std::move(member)) : std::nullopt;
  } catch (const Error& error) {
    const auto is_checkpoint_file = [](const DiskFile& file) {
      const std::string name = file.name();
      return (is_surely_checkpoint_file(name) && !name.ends_with(".json")) || name.ends_with(".distcp") ||
             (may_be_checkpoint_file(name) && speaks_of_model(name) && !name.ends_with(".tar") &&
              !name.ends_with(".pkl"));
    };
    if (std::ranges::none_of(place.files, is_checkpoint_file)) return std::nullopt;
    member.shown.condition =
        dynamic_cast<const Truncated*>(&error) ? Condition::truncated : Condition::unreadable;
    const bool is_inside = error.names_file() && error.file() != top.path;
    member.shown.problem =
        (is_inside ? fs::path(error.file()).filename().string() + ": " : "") + error.cause();
    return member;
  }
}

}  // namespace ckpt
