#include "analysis/secrets.h"

#include <algorithm>
#include <unordered_set>

#include "layout/framework.h"
#include "model/graph.h"
#include "model/paths.h"
#include "model/storages.h"
#include "support/limits.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Bytes may be a pickle of their own, which must keep its length.
std::string without(std::string_view text, std::vector<std::string_view> parts, bool keeps_length) {
  std::ranges::sort(parts, {}, &std::string_view::data);
  std::string rest;
  std::size_t done = 0;
  for (const std::string_view part : parts) {
    const auto start = std::max(done, static_cast<std::size_t>(part.data() - text.data()));
    rest.append(text.substr(done, start - done));
    done = std::max(start, static_cast<std::size_t>(part.data() - text.data()) + part.size());
    if (keeps_length) rest.append(done - start, '*');
  }
  return rest.append(text.substr(done));
}

/// A vocabulary has words of every kind, and must stay as it is.
bool is_searched_as_text(const FolderFile& file) {
  constexpr std::uint64_t largest = 16 << 20;
  const bool is_released = file.role == FileRole::settings || file.role == FileRole::state ||
                           file.role == FileRole::other || file.name.ends_with("tokenizer_config.json");
  return is_released && file.contents && file.size() <= largest &&
         is_one_of(last_part(file.name, "."), {"json", "yaml", "yml", "toml", "ini", "cfg", "conf", "env",
                                               "txt", "md", "py", "sh", "ipynb"});
}

class TextSearch {
 public:
  TextSearch(const TextFinder& finder, bool blanks) : finder_(finder), blanks_(blanks) {}

  TextMatches matches;

  void search(Checkpoint& checkpoint) {
    const std::string_view verbatim = framework_of(checkpoint).verbatim;
    if (!verbatim.empty()) seen_.insert(checkpoint.root[verbatim].identity());
    visit(checkpoint.root, "");
    place_.emplace_back("@metadata");
    visit(checkpoint.source.metadata, "");
    place_.pop_back();
    for (FolderFile& file : checkpoint.source.folder) {
      place_.push_back(file.name);
      search(file);
      place_.pop_back();
    }
  }

 private:
  void search(FolderFile& file) {
    if (is_searched_as_text(file)) {
      if (const auto rest = examine(read_all(*file.contents), "", false)) {
        file.contents = make_storage(*rest);
        file.is_changed = true;
      }
    }
    if (!file.checkpoint || file.is_main || file.role == FileRole::superseded ||
        file.role == FileRole::checkpoint)
      return;
    const std::size_t before = count_;
    Checkpoint part = blanks_ ? clone(*file.checkpoint) : *file.checkpoint;
    search(part);
    seen_.clear();
    if (!blanks_ || count_ == before) return;
    file.checkpoint = std::make_shared<Checkpoint>(std::move(part));
    file.is_changed = true;
  }

  /// What is left of the text, if anything is to be blanked.
  std::optional<std::string> examine(std::string_view text, std::string_view key, bool keeps_length) {
    const std::vector<std::string_view> parts = finder_(text, key);
    if (parts.empty()) return std::nullopt;
    ++count_;
    constexpr std::size_t most_places = 1000;
    if (matches.places.size() < most_places) {
      for (const std::string_view part : parts) matches.texts.emplace(part);
      std::vector<std::string> keys = place_;
      // OmegaConf's own keys would only hide the setting's name.
      std::erase_if(keys, [](const std::string& each) { return each == "_content" || each == "_val"; });
      std::string place = join(keys, "/");
      if (std::ranges::count(matches.places, place) == 0) matches.places.push_back(std::move(place));
    }
    return blanks_ ? std::optional(without(text, parts, keeps_length)) : std::nullopt;
  }

  void visit(Value& value, std::string_view key) {
    if (const String* string = value.string(); string && string->kind != String::Kind::big_integer) {
      if (auto rest = examine(string->data, key, !value.text()))
        value = String{string->kind, std::move(*rest)};
    }
    const bool is_bare_tensor = value.record() && value.record()->attributes.is_none();
    if (!is_container(value) || is_bare_tensor || !seen_.insert(value.identity()).second) return;
    check_nesting(depth_++ / 2);
    if (value.dict()) visit(*value.dict(), key);
    if (value.sequence()) visit(value.sequence()->items);
    if (value.record()) visit(value.record()->attributes, "");
    if (Object* object = value.object()) visit(*object, key);
    --depth_;
  }

  void visit(Object& object, std::string_view key) {
    // A path is pickled as its parts, none of which shows what it is.
    if (object.type_name().starts_with("pathlib.")) {
      const Value whole = plain(object);
      if (const auto rest = examine(whole.text().value_or(""), key, false)) object.arguments = {*rest};
      return;
    }
    visit(object.arguments);
    visit(object.keywords, "");
    visit(object.items);
    visit(object.entries, "");
    visit(object.state, key);
  }

  void visit(Dict& dict, std::string_view outer_key) {
    for (auto& [key, value] : dict.entries) {
      if (value.record() && value.record()->attributes.is_none() && !contains(key.text().value_or(""), "/"))
        continue;
      if (key.text()) visit_key(key);
      const std::string_view name = key.text().value_or("");
      // A key that is a secret must not appear in the report.
      place_.push_back(key.text() && !finder_(name, "").empty() ? "*" : key_name(key));
      visit(value, name == "_val" ? outer_key : name);
      place_.pop_back();
    }
  }

  /// Keys must stay apart, so one that is a path keeps its file's name.
  void visit_key(Value& key) {
    const std::string_view name = *key.text();
    if (const auto rest = examine(name, "", false))
      key = rest->empty() && contains(name, "/") ? std::string(last_part(name, "/")) : *rest;
  }

  void visit(std::vector<Value>& items) {
    for (std::size_t index = 0; index < items.size(); ++index) {
      if (!items[index].string() && !is_container(items[index])) continue;
      // As in a command line.
      const std::string_view before = index > 0 ? items[index - 1].text().value_or("") : "";
      place_.push_back(std::to_string(index));
      visit(items[index], before.starts_with("--") && !contains(before, "=") ? before : "");
      place_.pop_back();
    }
  }

  const TextFinder& finder_;
  bool blanks_;
  std::vector<std::string> place_;
  std::unordered_set<const void*> seen_;
  std::size_t depth_ = 0;
  std::size_t count_ = 0;
};

}  // namespace

TextMatches find_in_text(const Checkpoint& checkpoint, const TextFinder& finder) {
  Checkpoint shared = checkpoint;
  TextSearch search(finder, false);
  search.search(shared);
  return std::move(search.matches);
}

std::vector<std::string> blank_in_text(Checkpoint& checkpoint, const TextFinder& finder) {
  TextSearch search(finder, true);
  search.search(checkpoint);
  return std::move(search.matches.places);
}

}  // namespace ckpt
