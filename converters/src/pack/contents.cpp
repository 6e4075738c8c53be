#include "pack/contents.h"

#include <map>

#include "ckpt/text.h"
#include "support/strings.h"

namespace ckpt::packs {
namespace {

using coder::append_varint;
using coder::require;

void append_text(std::string& out, std::string_view text) { coder::append_sized(out, coder::bytes_of(text)); }

template <typename Item, typename Append>
void append_list(std::string& out, const std::vector<Item>& items, const Append& append_item) {
  append_varint(out, items.size());
  for (const Item& item : items) append_item(out, item);
}

void append_base_file(std::string& out, const BaseFile& file) {
  append_text(out, file.name);
  append_varint(out, file.size);
  append(out, file.hash);
  append(out, file.fingerprint);
}

void append_stream(std::string& out, const Stream& stream) {
  append(out, stream.element);
  append_varint(out, stream.count);
  append_varint(out, stream.reference.index());
  if (const auto* earlier = std::get_if<EarlierStream>(&stream.reference))
    append_varint(out, earlier->stream);
  if (const auto* range = std::get_if<BaseRange>(&stream.reference)) {
    append_varint(out, range->file);
    append_varint(out, range->offset);
    append(out, range->element);
    append_varint(out, range->count);
  }
}

void append_entry(std::string& out, const Entry& entry) {
  append_text(out, entry.name);
  append(out, entry.kind);
  if (entry.kind == Entry::Kind::link) append_varint(out, entry.target);
  if (!entry.is_file()) return;
  append_varint(out, entry.mode);
  append_varint(out, entry.modified);
  for (const auto& stream : {entry.rest, entry.spare}) append_varint(out, stream ? *stream + 1 : 0);
  append_varint(out, entry.placements.size());
  for (std::uint64_t rest = 0; const Placement& placement : entry.placements) {
    append_varint(out, placement.rest_before - rest);
    append_varint(out, placement.stream);
    append_varint(out, placement.label);
    rest = placement.rest_before;
  }
}

class ContentsParser {
 public:
  ContentsParser(Bytes bytes, std::uint64_t most_chunks) : fields_(bytes), chunks_left_(most_chunks) {}

  Contents run() && {
    contents_.main = text();
    contents_.base.name = text();
    repeat(max_base_locations, [&] { contents_.base.locations.push_back(text()); });
    repeat(max_entries, [&] { contents_.base.files.push_back(base_file()); });
    repeat(max_placements, [&] { contents_.labels.push_back(text()); });
    repeat(max_placements + 2 * max_entries, [&] { contents_.streams.push_back(stream()); });
    repeat(max_entries, [&] { contents_.entries.push_back(entry()); });
    fields_.finish();
    check_tree();
    return std::move(contents_);
  }

 private:
  template <typename Take>
  void repeat(std::uint64_t most, const Take& take) {
    for (std::uint64_t count = fields_.varint(most); count > 0; --count) take();
  }

  std::string text() {
    const Bytes bytes = fields_.sized(max_name_bytes);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::string name() {
    std::string path = text();
    const auto is_odd = [](std::string_view part) { return is_one_of(part, {"", ".", ".."}); };
    if (path.find('\0') != path.npos || std::ranges::any_of(split(path, "/"), is_odd))
      throw Error("it names the file \"" + printable(path) + "\", which is not inside its folder");
    return path;
  }

  std::size_t index_below(std::size_t count) {
    const std::uint64_t index = fields_.varint();
    require(index < count, "it refers to a part that is not there");
    return index;
  }

  BaseFile base_file() {
    return {name(), fields_.varint(), fields_.fixed<Hash>(), fields_.fixed<std::uint32_t>()};
  }

  Stream stream() {
    Stream taken{coder::take_element(fields_), fields_.varint(max_unpacked_bytes)};
    require(taken.count > 0 && taken.chunk_count() <= chunks_left_, "a stream is empty, or lacks its chunks");
    chunks_left_ -= taken.chunk_count();
    int depth = 0;
    if (const std::uint64_t kind = fields_.varint(2); kind == 1) {
      const std::size_t earlier = index_below(contents_.streams.size());
      const Element element = contents_.streams[earlier].element;
      depth = depths_[earlier] + 1;
      require(depth <= max_depth, "a chain of references is longer than the limit of 16");
      require(coder::can_convert(element, taken.element) && width_of(element) >= width_of(taken.element),
              "a stream refers to one of another type");
      taken.reference = EarlierStream{earlier};
    } else if (kind == 2) {
      const BaseRange range{index_below(contents_.base.files.size()), fields_.varint(),
                            coder::take_element(fields_), fields_.varint(max_unpacked_bytes)};
      require(
          coder::can_convert(range.element, taken.element) &&
              range.offset + range.count * width_of(range.element) <= contents_.base.files[range.file].size,
          "a stream refers to what its base does not have");
      taken.reference = range;
    }
    depths_.push_back(depth);
    return taken;
  }

  std::optional<std::size_t> optional_stream() {
    const std::size_t number = index_below(contents_.streams.size() + 1);
    return number == 0 ? std::nullopt : std::optional(number - 1);
  }

  std::uint64_t size_of(std::optional<std::size_t> stream) const {
    return stream ? contents_.streams[*stream].size() : 0;
  }

  void count_unpacked(Entry& file, std::uint64_t bytes) {
    file.size += bytes;
    unpacked_ += bytes;
    require(unpacked_ <= max_unpacked_bytes, "its files are larger than the limit of 256 TiB");
  }

  Entry entry() {
    Entry taken{name(), static_cast<Entry::Kind>(fields_.varint(2))};
    if (taken.kind == Entry::Kind::link) taken.target = index_below(contents_.entries.size());
    if (!taken.is_file()) return taken;
    taken.mode = static_cast<std::uint32_t>(fields_.varint(0777));
    taken.modified = fields_.varint();
    taken.rest = optional_stream();
    taken.spare = optional_stream();
    require(!taken.spare || size_of(taken.spare) == size_of(taken.rest), "a spare stream has the wrong size");
    std::uint64_t rest = 0;
    repeat(placements_left_, [&] {
      const std::uint64_t gap = fields_.varint(size_of(taken.rest) - rest);
      count_unpacked(taken, gap);
      rest += gap;
      taken.placements.push_back(
          {taken.size, rest, index_below(contents_.streams.size()), index_below(contents_.labels.size())});
      count_unpacked(taken, size_of(taken.placements.back().stream));
    });
    count_unpacked(taken, size_of(taken.rest) - rest);
    placements_left_ -= taken.placements.size();
    return taken;
  }

  /// Nothing is written through a link, and a link leads to an entry: so nothing can leave the folder.
  void check_tree() const {
    std::map<std::string_view, Entry::Kind> kinds;
    for (const Entry& entry : contents_.entries)
      require(kinds.emplace(entry.name, entry.kind).second, "two entries have one name");
    for (const Entry& entry : contents_.entries) {
      if (entry.kind == Entry::Kind::link)
        require(contents_.entries[entry.target].kind != Entry::Kind::link, "a link leads to a link");
      if (entry.kind == Entry::Kind::folder) continue;
      const std::string inside = entry.name + '/';
      const auto next = kinds.lower_bound(inside);
      require(next == kinds.end() || !next->first.starts_with(inside),
              "an entry lies inside a file or a link");
    }
    const auto main = kinds.find(contents_.main);
    require(
        contents_.main.empty() ? !kinds.empty() : main != kinds.end() && main->second == Entry::Kind::file,
        "its main file is not there");
  }

  coder::Fields fields_;
  Contents contents_;
  std::vector<int> depths_;
  std::uint64_t chunks_left_;
  std::uint64_t placements_left_ = max_placements;
  std::uint64_t unpacked_ = 0;
};

}  // namespace

std::uint64_t Contents::unpacked_bytes() const {
  std::uint64_t total = 0;
  for (const Entry& entry : entries) total += entry.size;
  return total;
}

std::string serialize(const Contents& contents) {
  std::string out;
  append_text(out, contents.main);
  append_text(out, contents.base.name);
  append_list(out, contents.base.locations, append_text);
  append_list(out, contents.base.files, append_base_file);
  append_list(out, contents.labels, append_text);
  append_list(out, contents.streams, append_stream);
  append_list(out, contents.entries, append_entry);
  return out;
}

Contents parse_contents(Bytes bytes, std::uint64_t most_chunks) {
  return ContentsParser(bytes, most_chunks).run();
}

}  // namespace ckpt::packs
