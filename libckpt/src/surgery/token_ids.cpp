#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "model/paths.h"
#include "support/strings.h"
#include "surgery/places.h"
#include "surgery/rows.h"
#include "surgery/vocabulary.h"

namespace ckpt {
namespace {

/// Null for an id whose token is gone.
using IdMap =
    std::function<std::optional<std::int64_t>(std::int64_t id, const std::string& path, bool is_needed)>;

/// A ban on a token that is gone can go with it.
bool lists_bans(std::string_view key) {
  return is_one_of(key, {"suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "sequence_bias"});
}

bool holds_token_ids(std::string_view key) {
  return key.ends_with("_token_id") || key.ends_with("_token_ids") || key.ends_with("_token_index") ||
         lists_bans(key) ||
         is_one_of(key, {"force_words_ids", "forced_bos", "forced_decoder_ids", "lang_to_id", "task_to_id",
                         "bos_index", "eos_index", "pad_index", "unk_index", "mask_index"});
}

/// An id, or a list or dict  of them, or lists of those. Null if one of them is gone.
std::optional<Value> with_new_ids(const Value& value,
                                  const std::function<std::optional<std::int64_t>(std::int64_t)>& new_id,
                                  int depth = 0) {
  constexpr int deepest = 3;
  if (const auto id = value.integer()) {
    const auto moved = new_id(*id);
    return moved ? std::optional<Value>(*moved) : std::nullopt;
  }
  const Value copy = value.dict()       ? Value(*value.dict())
                     : value.sequence() ? Value(*value.sequence())
                                        : value;
  if ((!copy.dict() && !copy.sequence()) || depth > deepest) return value;
  bool is_whole = true;
  visit_slots(copy, [&](const std::string&, Value& item) {
    const auto moved = with_new_ids(item, new_id, depth + 1);
    is_whole = is_whole && moved;
    item = moved.value_or(item);
    return false;
  });
  return is_whole ? std::optional(copy) : std::nullopt;
}

Value moved_setting(const std::string& key, const Value& value, const std::string& path, const IdMap& map) {
  const auto new_id = [&](std::int64_t id) { return map(id, path, !lists_bans(key)); };
  if (!value.sequence()) return with_new_ids(value, new_id).value_or(value);
  Sequence result{value.sequence()->kind};
  for (const Value& item : value.sequence()->items) {
    // [position, id] and [ids, bias]
    const std::size_t ids = key == "forced_decoder_ids" ? 1 : 0;
    const bool is_pair = is_one_of(key, {"forced_decoder_ids", "sequence_bias"}) && item.sequence() &&
                         item.sequence()->items.size() == 2;
    const auto moved = with_new_ids(is_pair ? item.sequence()->items[ids] : item, new_id);
    if (!moved) continue;
    result.items.push_back(is_pair ? Value(*item.sequence()) : *moved);
    if (is_pair) result.items.back().sequence()->items[ids] = *moved;
  }
  // transformers refuses an empty list of bans.
  return result.items.empty() && !value.sequence()->items.empty() ? Value() : Value(std::move(result));
}

/// Returns the names of the settings that have changed.
std::set<std::string> map_token_ids(Rewrite& draft, std::int64_t old_rows, std::int64_t new_rows,
                                    const IdMap& map) {
  std::set<std::string> changed;
  change_settings(draft, [&](const std::string& path, Dict& settings) {
    // The config of a part with a vocabulary of its own.
    const Value* size = settings.find("vocab_size");
    if (path.starts_with("@metadata/config/") && size && size->integer() != old_rows) return false;
    bool has_changed = false;
    for (auto& [name, slot] : settings.entries) {
      const std::string key = key_name(name);
      Value& value = held_in(slot);
      const bool is_size =
          key.ends_with("vocab_size") && key != "type_vocab_size" && value.integer() == old_rows;
      if (!is_size && !holds_token_ids(key)) continue;
      constexpr std::size_t whole = 1 << 24;
      const Value moved = is_size ? Value(new_rows) : moved_setting(key, value, join_path(path, key), map);
      if (repr(moved, whole) == repr(value, whole)) continue;
      value = moved;
      has_changed = true;
      changed.insert(key);
    }
    return has_changed;
  });
  return changed;
}

/// These number their positions from the padding token's id.
bool counts_positions_from_padding(const Value& config) {
  return is_one_of(config["model_type"].text().value_or(""),
                   {"roberta", "xlm-roberta", "camembert", "longformer", "mpnet", "m2m_100", "nllb-moe",
                    "fsmt", "xglm", "esm"});
}

}  // namespace

std::set<std::int64_t> token_ids_in_settings(Rewrite& draft, std::int64_t rows) {
  std::set<std::int64_t> ids;
  map_token_ids(draft, rows, rows, [&](std::int64_t id, const std::string&, bool is_needed) {
    if (is_needed && id >= 0 && id < rows) ids.insert(id);
    return id;
  });
  return ids;
}

void move_token_ids(Rewrite& draft, const RowChange& change) {
  std::vector<std::optional<std::int64_t>> new_ids(change.old_rows);
  for (std::int64_t row = std::ssize(change.sources); row-- > 0;) {
    if (change.sources[row] != new_row) new_ids[change.sources[row]] = row;
  }
  const bool pins_padding = counts_positions_from_padding(draft.checkpoint.source.metadata["config"]);
  const std::set<std::string> changed = map_token_ids(
      draft, change.old_rows, std::ssize(change.sources),
      [&](std::int64_t id, const std::string& path, bool is_needed) -> std::optional<std::int64_t> {
        if (id < 0 || id >= change.old_rows) return id;
        if (is_needed && !new_ids[id]) {
          throw Error(fmt::format("{} names token {}, which the new vocabulary lacks", path, id),
                      Hint{"keep that token, or remove the setting with --drop " + path});
        }
        if (pins_padding && path == "@metadata/config/pad_token_id" && new_ids[id] != id) {
          throw Error(fmt::format("its padding token would move from {} to {}, and this model counts its "
                                  "positions from there",
                                  id, *new_ids[id]),
                      Hint{"give the new vocabulary its special tokens in the old order"});
        }
        return new_ids[id];
      });
  if (!changed.empty())
    draft.notes.push_back(fmt::format("Updated {}.", join({changed.begin(), changed.end()}, ", ")));
}

}  // namespace ckpt
