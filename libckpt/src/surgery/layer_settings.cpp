#include "surgery/layer_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "ckpt/warning.h"
#include "layout/recognise.h"
#include "model/paths.h"
#include "settings/layer_names.h"
#include "support/strings.h"
#include "surgery/places.h"

namespace ckpt {
namespace {

/// The part of a model that some words are about, or nothing.
std::string_view part_named(std::string_view words) {
  if (contains(words, "vision") || contains(words, "visual") || contains(words, "image")) return "vision";
  if (contains(words, "audio")) return "audio";
  return contains(words, "text") || contains(words, "language") ? "text" : "";
}

std::string_view side_named(const std::string& key) {
  return has_word(key, {"decoder", "dec"}) ? "decoder" : has_word(key, {"encoder", "enc"}) ? "encoder" : "";
}

bool counts_layers(std::string_view key) {
  return key.ends_with(".block_count") ||
         is_one_of(
             key, {"num_hidden_layers", "num_layers", "n_layer", "n_layers", "nlayers", "layers", "depth",
                   "num_blocks", "encoder_layers", "decoder_layers", "num_encoder_layers",
                   "num_decoder_layers", "n_encoder_layers", "n_decoder_layers", "enc_layers", "dec_layers"});
}

class LayerSettings {
 public:
  LayerSettings(Rewrite& draft, std::vector<StackChange>& changes) : draft_(draft), changes_(changes) {}

  void run() {
    change_settings(draft_, [&](const std::string& path, Dict& settings) { return follow(path, settings); });
    for (const StackChange& change : changes_) {
      if (!has_settings_ || !is_changed(change) || counted_.contains(change.stack)) continue;
      draft_.warnings.push_back(coded(
          "stale_settings",
          fmt::format("no setting was found that counts the layers of {}; if one does, change it with --set",
                      change.stack)));
    }
    if (!updated_.empty())
      draft_.notes.push_back(fmt::format("Updated {}.", join({updated_.begin(), updated_.end()}, ", ")));
  }

 private:
  static bool is_changed(const StackChange& change) {
    std::vector<std::int64_t> all(change.depth);
    std::iota(all.begin(), all.end(), 0);
    return change.kept != all;
  }

  /// The stack that a setting is about. One that names no side is about the encoder, if there is one.
  StackChange* stack_for(const std::string& path, const std::string& key) const {
    const std::string owner(last_part(path, "/"));
    const std::string_view side = side_named(key).empty() ? side_named(owner) : side_named(key);
    std::vector<StackChange*> candidates;
    for (StackChange& change : changes_) candidates.push_back(&change);
    const auto narrow = [&](bool is_binding, const auto& is_meant) {
      if (is_binding || std::ranges::any_of(candidates, is_meant))
        std::erase_if(candidates, std::not_fn(is_meant));
    };
    const std::string_view part = part_named(owner);
    narrow(!part.empty() && part != "text",
           [&](const StackChange* each) { return part_named(each->stack) == part; });
    if (part == "text")
      narrow(true, [](const StackChange* each) { return is_one_of(part_named(each->stack), {"", "text"}); });
    narrow(false, [&](const StackChange* each) {
      return side.empty() ? side_of_stack(each->stack) != "decoder" : side_of_stack(each->stack) == side;
    });
    if (candidates.size() != 1) return nullptr;
    const std::string_view own_side = side_of_stack(candidates.front()->stack);
    return side.empty() || own_side.empty() || side == own_side ? candidates.front() : nullptr;
  }

  bool follow(const std::string& path, Dict& settings) {
    has_settings_ = true;
    // T5's decoder is as deep as its encoder unless this says otherwise.
    if (const Value* depth = settings.find("num_layers");
        depth && settings.find("d_kv") && Value(settings)["num_decoder_layers"].is_none())
      settings.set("num_decoder_layers", *depth);
    bool has_changed = false;
    for (auto& [name, slot] : settings.entries) {
      const std::string key = key_name(name);
      // Whisper's are heads of its decoder.
      StackChange* change = stack_for(path, key == "alignment_heads" ? "decoder" : key);
      if (!change || !follow_one(key, held_in(slot), *change)) continue;
      has_changed = true;
      updated_.insert(key);
    }
    if (!has_changed) return false;
    // transformers works these out anew.
    for (const char* key : {"stage_names", "out_features", "out_indices"}) settings.erase(key);
    if (const Value* kinds = settings.find("attention_layers"); kinds && settings.find("attention_types"))
      settings.set("attention_types", make_list({make_list({*kinds, 1})}));
    return true;
  }

  bool follow_one(const std::string& key, Value& value, StackChange& change) {
    if (!is_changed(change)) return false;
    if (counts_layers(key) && value.integer() == change.depth) {
      value = change.kept.size();
      counted_.insert(change.stack);
      return true;
    }
    if ((key.ends_with(".attention.sliding_window") ||
         is_one_of(key, {"scale_attn_by_inverse_layer_idx", "global_attn_every_n_layers"})) &&
        (value.boolean() == true || value.integer() > 1))
      draft_.warnings.push_back(
          coded("stale_settings",
                key + " goes by a layer's number, so a layer that has moved may now act otherwise"));
    const Sequence* list = value.sequence();
    if (!list) return false;
    std::vector<Value> items;
    if (is_one_of(key, {"mlp_only_layers", "cross_attention_layers", "full_attn_idxs", "attn_layer_indices",
                        "alignment_heads"})) {
      for (std::size_t place = 0; place < change.kept.size(); ++place) {
        for (const Value& item : list->items) {
          if ((item.sequence() ? item["0"] : item).integer() == change.kept[place])
            items.push_back(item.sequence() ? make_list({place, item["1"]}) : Value(place));
        }
      }
    } else if (std::ssize(list->items) == change.depth &&
               (key.ends_with("_per_layer") || contains(key, ".attention.") ||
                key.ends_with(".feed_forward_length") ||
                is_one_of(key, {"layer_types", "mlp_layer_types", "layers_block_type", "no_rope_layers",
                                "attention_layers", "attention_window", "intermediate_size"}))) {
      for (const std::int64_t layer : change.kept) items.push_back(list->items[layer]);
    } else {
      return false;
    }
    change.has_layer_types = change.has_layer_types || !items.empty();
    value = Sequence{list->kind, std::move(items)};
    return true;
  }

  Rewrite& draft_;
  std::vector<StackChange>& changes_;
  bool has_settings_ = false;
  std::set<std::string> counted_;
  std::set<std::string> updated_;
};

}  // namespace

void follow_layers_in_settings(Rewrite& draft, std::vector<StackChange>& changes) {
  LayerSettings(draft, changes).run();
}

}  // namespace ckpt
