#include "pack/plan.h"

#include <ranges>

#include "ckpt/warning.h"
#include "folder/file_roles.h"
#include "model/storages.h"
#include "pack/pairing.h"
#include "support/chunks.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

/// Reading a checkpoint in place decodes this many before it, and damage to one reaches this many after it.
constexpr int longest_chain = 7;

bool have_same_bytes(const Storage& a, const Storage& b, Progress& progress) {
  const Scratch first;
  const Scratch second;
  for (std::uint64_t at = 0; at < a.size(); at += block_bytes) {
    const std::size_t count = std::min<std::uint64_t>(block_bytes, a.size() - at);
    a.read(at, first.bytes(count));
    b.read(at, second.bytes(count));
    if (!same_bytes(first.bytes(count), second.bytes(count))) return false;
    progress.advance(0);
  }
  return true;
}

/// A reference that saves nothing would only make the stream slower to read, and easier to lose.
bool pays(Element element, const Storage& values, const Reference& reference) {
  constexpr std::uint64_t sample = 16 << 10;
  const Scratch scratch;
  const std::span<std::byte> room = scratch.bytes(std::min(sample, values.size()));
  const std::uint64_t last = (values.size() - room.size()) / 8;
  std::string alone;
  std::string against;
  for (const std::uint64_t offset : {last / 2 * 8, std::uint64_t{0}, last * 8}) {
    encode_range(element, values, {}, offset, room, alone);
    encode_range(element, values, reference, offset, room, against);
    if (against.size() < alone.size() - alone.size() / 100) return true;
    if (last == 0) break;
  }
  return false;
}

class Planner {
 public:
  Planner(const InputTree& tree, const Files* base, Progress& progress) : tree_(tree), progress_(progress) {
    if (base) base_.emplace(*base, progress);
  }

  Plan run() && {
    plan_.contents.main = tree_.files.main;
    for (const Save& save : list_saves(tree_.files)) add_save(save);
    for (const std::string& name : tree_.folders) add_entry({name, Entry::Kind::folder}, nullptr);
    for (const auto& [name, target] : tree_.links)
      add_entry({name, Entry::Kind::link, entries_.at(target)}, nullptr);
    plan_.warnings = tree_.warnings;
    if (!unread_.empty())
      plan_.warnings.push_back(
          coded("unread", "packed as plain bytes, which saves less: " + list_some(unread_)));
    return std::move(plan_);
  }

 private:
  /// What the tensors of one save may be coded against.
  struct Pairs {
    Counterparts earlier;
    Counterparts base;
  };

  void add_save(const Save& save) {
    progress_.begin("planning", 0);
    std::optional<OpenSave> open;
    std::map<std::string, std::vector<Segment>> segments;
    try {
      segments = open.emplace(tree_.files, save, false, Progress::unwatched()).segments();
    } catch (const Error& error) {
      open.reset();
      const bool is_expected =
          save.name == tree_.files.main || (may_hold_tensors(save.name) && !save.name.ends_with(".json"));
      if (is_expected && !save.is_folder()) unread_.push_back(save.name + " (" + error.cause() + ")");
    }
    const Pairs pairs = segments.empty() ? Pairs() : pair_up(save, *open);
    for (const std::string& name : save.files) {
      if (segments.contains(name) || name == save.name) add_file(name, segments[name], open, pairs);
    }
    open.reset();
    // A folder's reader passes over what it does not expect.
    for (const std::string& name : save.files) {
      if (!segments.contains(name)) add_save({name, {name}});
    }
  }

  Pairs pair_up(const Save& save, const OpenSave& open) {
    Pairs pairs;
    const std::uint64_t series = open.series();
    if (const auto last = latest_.find(series); last != latest_.end())
      pairs.earlier =
          find_counterparts(OpenSave(tree_.files, last->second, false, progress_), open, progress_);
    latest_[series] = save;
    if (base_) pairs.base = find_counterparts(base_->choose_for(save.name, series), open, progress_);
    return pairs;
  }

  void add_file(const std::string& name, const std::vector<Segment>& segments,
                const std::optional<OpenSave>& open, const Pairs& pairs) {
    const StoragePtr& bytes = tree_.files.bytes.at(name);
    Entry entry = entry_for(tree_.files, name);
    std::vector<StoragePtr> gaps;
    std::uint64_t end = 0;
    std::uint64_t rest_size = 0;
    const auto add_gap = [&](std::uint64_t stop) {
      if (stop > end) gaps.push_back(slice(bytes, end, stop - end));
      rest_size += stop - end;
    };
    for (const Segment& segment : segments) {
      add_gap(segment.offset);
      end = segment.offset + segment.size;
      entry.placements.push_back(
          {segment.offset, rest_size, 0, label_for(open->survey()[segment.tensor].path, name)});
    }
    add_gap(entry.size);

    const std::size_t first_new = plan_.streams.size();
    if (rest_size > 0) entry.rest = find_or_add(Element::bytes, concatenate(std::move(gaps)));
    for (std::size_t index = 0; index < segments.size(); ++index) {
      const Segment& segment = segments[index];
      const std::size_t known = plan_.streams.size();
      entry.placements[index].stream =
          find_or_add(segment.element, slice(bytes, segment.offset, segment.size));
      if (plan_.streams.size() > known) choose_reference(segment, pairs);
    }
    // It lies after the tensors, out of reach of what damages the first copy.
    constexpr std::uint64_t largest_spare = 4 << 20;
    if (entry.rest && *entry.rest >= first_new && rest_size <= std::min(largest_spare, entry.size / 8))
      spares_[*entry.rest] = add_stream(Element::bytes, plan_.streams[*entry.rest]);
    if (entry.rest && spares_.contains(*entry.rest)) entry.spare = spares_[*entry.rest];
    add_entry(std::move(entry), bytes);
  }

  void add_entry(Entry entry, StoragePtr bytes) {
    entries_[entry.name] = plan_.files.size();
    plan_.contents.entries.push_back(std::move(entry));
    plan_.files.push_back(std::move(bytes));
  }

  /// In a folder's inventory, most files' tensors lie under the file's name.
  std::size_t label_for(std::string_view path, const std::string& file) {
    const std::string prefix = std::string(last_part(file, "/")) + '/';
    const std::string label(path.substr(path.starts_with(prefix) ? prefix.size() : 0, max_name_bytes));
    const auto [found, is_new] = labels_.try_emplace(label, labels_.size());
    if (is_new) plan_.contents.labels.push_back(label);
    return found->second;
  }

  std::size_t add_stream(Element element, StoragePtr values) {
    plan_.contents.streams.push_back({element, values->size() / width_of(element)});
    plan_.streams.push_back(std::move(values));
    depths_.push_back(0);
    return plan_.streams.size() - 1;
  }

  std::size_t find_or_add(Element element, const StoragePtr& values) {
    progress_.advance(0);
    std::vector<std::size_t>& alike = fingerprints_[{element, values->size(), fingerprint_of(*values)}];
    // A table of which training changes a few rows looks alike in every save of a run.
    constexpr int most_compared = 3;
    for (const std::size_t stream : alike | std::views::reverse | std::views::take(most_compared)) {
      if (have_same_bytes(*plan_.streams[stream], *values, progress_)) return stream;
    }
    return alike.emplace_back(add_stream(element, values));
  }

  /// For the newest stream.
  void choose_reference(const Segment& segment, const Pairs& pairs) {
    Stream& stream = plan_.contents.streams.back();
    const Storage& values = *plan_.streams.back();
    const auto earlier = pairs.earlier.find({segment.file, segment.offset});
    if (const auto other = earlier == pairs.earlier.end() ? std::nullopt : stream_at(earlier->second);
        other && depths_[*other] < longest_chain &&
        width_of(earlier->second.element) >= width_of(stream.element) &&
        pays(stream.element, values, {plan_.streams[*other], earlier->second.element})) {
      stream.reference = EarlierStream{*other};
      depths_.back() = depths_[*other] + 1;
      return;
    }
    const auto paired = pairs.base.find({segment.file, segment.offset});
    if (paired == pairs.base.end()) return;
    const Segment& other = paired->second;
    const StoragePtr& file = base_->files().bytes.at(*other.file);
    BaseRange range{0, other.offset, other.element, other.size / width_of(other.element)};
    if (!pays(stream.element, values, reference_in(file, range))) return;
    range.file = static_cast<std::size_t>(std::ranges::find(plan_.bases, file) - plan_.bases.begin());
    if (range.file == plan_.bases.size()) {
      plan_.bases.push_back(file);
      plan_.contents.base.files.push_back({*other.file, file->size(), {}, fingerprint_of(*file)});
    }
    stream.reference = range;
  }

  /// The stream that a segment of an earlier save has become.
  std::optional<std::size_t> stream_at(const Segment& segment) const {
    const auto entry = entries_.find(*segment.file);
    if (entry == entries_.end()) return std::nullopt;
    const std::vector<Placement>& placements = plan_.contents.entries[entry->second].placements;
    const auto found = std::ranges::lower_bound(placements, segment.offset, {}, &Placement::offset);
    if (found == placements.end() || found->offset != segment.offset ||
        plan_.contents.streams[found->stream].element != segment.element)
      return std::nullopt;
    return found->stream;
  }

  const InputTree& tree_;
  Progress& progress_;
  std::optional<BaseSaves> base_;
  Plan plan_;
  std::vector<int> depths_;  // of each stream
  std::map<std::string, std::size_t> entries_;
  std::unordered_map<std::string, std::size_t> labels_;
  std::map<std::tuple<Element, std::uint64_t, std::uint32_t>, std::vector<std::size_t>> fingerprints_;
  std::map<std::size_t, std::size_t> spares_;  // by the streams that they copy
  std::map<std::uint64_t, Save> latest_;       // of each series
  std::vector<std::string> unread_;
};

}  // namespace

Reference Plan::reference_of(const Stream& stream) const {
  if (const auto* range = std::get_if<BaseRange>(&stream.reference))
    return reference_in(bases[range->file], *range);
  const auto* earlier = std::get_if<EarlierStream>(&stream.reference);
  return earlier ? Reference{streams[earlier->stream], contents.streams[earlier->stream].element}
                 : Reference();
}

Plan plan_pack(const InputTree& tree, const Files* base, Progress& progress) {
  return Planner(tree, base, progress).run();
}

}  // namespace ckpt::packs
