#include "surgery/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/state_owners.h"
#include "analysis/survey.h"
#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "layout/folder_inventory.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "rewrite/folder_files.h"
#include "rewrite/tally.h"
#include "settings/axes.h"
#include "settings/layer_names.h"
#include "support/strings.h"
#include "surgery/places.h"
#include "surgery/rows.h"

namespace ckpt {
namespace {

bool is_in_layer(const NamedTensor& named) {
  const auto layer = layer_name(named.name);
  return layer && names_layers(layer->stack);
}

bool is_not_for_tokens(const NamedTensor& named) {
  const AxisKind rows = axis_of(named.name, named.shape().size() > 2 ? 1 : 0, named.shape().size());
  return is_in_layer(named) || rows == AxisKind::positions || rows == AxisKind::token_types;
}

/// The dimension that a weight's name gives to the vocabulary.
std::optional<std::size_t> named_axis(const NamedTensor& named, const std::vector<std::string>& globs) {
  const std::size_t rank = named.shape().size();
  const bool is_given =
      std::ranges::any_of(globs, [&](const std::string& glob) { return named.matches(glob); });
  if (!named.is_weight() || rank == 0 || (!globs.empty() && !is_given)) return std::nullopt;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (axis_of(named.name, axis, rank) == AxisKind::vocabulary && (is_given || !is_in_layer(named)))
      return axis;
  }
  return is_given ? std::optional<std::size_t>(0) : std::nullopt;
}

class RowMover {
 public:
  RowMover(Rewrite& draft, const RowChange& change, Progress& progress)
      : draft_(draft),
        change_(change),
        progress_(progress),
        inventory_(take_whole_inventory(draft.checkpoint)),
        tensors_(inventory_.tensors) {}

  void run(const std::vector<std::string>& globs) {
    choose_weights(globs);
    // Planned against the old shapes, and only then applied.
    std::vector<std::string> paths;
    for (const auto& [name, axis] : axes_) {
      if (tensors_[name].form != Form::dense)
        throw Error(
            tensors_[name].path + " is quantized, sharded or without values, so its rows cannot be moved",
            Hint{"change the vocabulary of the plain model"});
      replacements_[name] = moved(tensors_[name].tensor(), axis, Filler::mean);
      paths.push_back(tensors_[name].path);
    }
    const bool has_state = inventory_.layout.first(Role::optimizer);
    if (has_state) plan_optimizer();
    results_.clear();
    for (const auto& [name, replacement] : replacements_) tensors_[name].tensor() = replacement;
    draft_.notes.push_back(fmt::format(
        "The vocabulary went from {} to {} rows in {}{}.", change_.old_rows, change_.sources.size(),
        list_some(paths, 6), replacements_.size() > axes_.size() ? ", and in the optimizer state" : ""));
  }

 private:
  bool is_main(const NamedTensor& named) const { return !file_at(draft_.checkpoint.source, named.path); }

  /// True if the vocabulary's size is also that of something else in the model.
  bool is_size_ambiguous() const {
    return std::ranges::any_of(tensors_, [&](const NamedTensor& named) {
      const auto count = std::ranges::count(named.shape(), change_.old_rows);
      return named.is_weight() && (count > 1 || (count == 1 && is_not_for_tokens(named)));
    });
  }

  /// With such a size, a weight that its name does not explain may or may not be for the tokens.
  void refuse_undecided_weights() const {
    const bool is_width = std::ranges::any_of(axes_, [&](const auto& entry) {
      return std::ranges::count(tensors_[entry.first].shape(), change_.old_rows) > 1;
    });
    for (std::size_t name = 0; name < tensors_.size() && !is_width; ++name) {
      const NamedTensor& named = tensors_[name];
      if (!named.is_weight() || !is_main(named) || axes_.contains(name) || is_not_for_tokens(named) ||
          std::ranges::count(named.shape(), change_.old_rows) == 0)
        continue;
      throw Error(fmt::format("cannot tell whether {} {} has a dimension for the vocabulary", named.name,
                              format_shape(named.shape())),
                  Hint{"name those that have with --vocab-weight"});
    }
  }

  void choose_weights(const std::vector<std::string>& globs) {
    const bool goes_by_size = globs.empty() && !is_size_ambiguous();
    std::map<ViewKey, std::size_t> views;
    std::set<std::string> biases;
    for (const NamedTensor& named : tensors_) {
      const Shape& shape = named.shape();
      std::optional<std::size_t> axis = named_axis(named, globs);
      if (!axis && goes_by_size && named.is_weight() && std::ranges::count(shape, change_.old_rows) == 1)
        axis = std::ranges::find(shape, change_.old_rows) - shape.begin();
      if (!axis || shape[*axis] != change_.old_rows || !is_main(named)) continue;
      if (!change_.side.empty() && side_of_stack(named.name) != change_.side) continue;
      views.emplace(view_key(named.tensor()), *axis);
      if (*axis == 0 && named.name.ends_with("weight"))
        biases.insert(named.name.substr(0, named.name.rfind("weight")) + "bias");
    }
    for (const NamedTensor& named : tensors_) {
      if (named.is_weight() && biases.contains(named.name) && named.shape() == Shape{change_.old_rows})
        views.emplace(view_key(named.tensor()), 0);
    }
    if (!globs.empty()) add_copies(views);
    for (std::size_t name = 0; name < tensors_.size(); ++name) {
      const auto view = views.find(view_key(tensors_[name].tensor()));
      if (view != views.end() && tensors_[name].role != Role::optimizer) axes_[name] = view->second;
    }
    for (const Ema& ema : inventory_.emas) {
      for (const auto& [average, live] : ema.twins) {
        if (axes_.contains(live)) axes_[average] = axes_[live];
      }
    }
    if (axes_.empty())
      throw Error("no weight can be told to be its embedding", Hint{"name the weights with --vocab-weight"});
    if (globs.empty() && change_.side.empty()) refuse_undecided_weights();
  }

  /// A file may hold a tied weight as a copy under each name.
  void add_copies(std::map<ViewKey, std::size_t>& views) const {
    const Survey survey(draft_.checkpoint, false, false, progress_);
    std::map<std::size_t, std::size_t> originals;
    for (std::size_t name = 0; name < survey.size(); ++name) {
      if (const auto view = views.find(view_key(tensors_[name].tensor())); view != views.end())
        originals.emplace(survey.original(name), view->second);
    }
    for (std::size_t name = 0; name < survey.size(); ++name) {
      if (originals.contains(survey.original(name)))
        views.emplace(view_key(tensors_[name].tensor()), originals[survey.original(name)]);
    }
  }

  /// Names on one view get one result, and so stay tied.
  Tensor moved(const Tensor& tensor, std::size_t axis, Filler filler) {
    if (!results_.contains(view_key(tensor)))
      results_.emplace(view_key(tensor), select_along(tensor, axis, change_.sources, filler, progress_));
    return results_.at(view_key(tensor));
  }

  void plan_optimizer() {
    const auto cannot_follow = [](const std::string& path) {
      return Error(fmt::format("cannot tell which of {} belongs to the vocabulary", path),
                   Hint{"run `ckpt strip` first"});
    };
    std::map<std::size_t, std::vector<StoragePtr>> flats;
    for (const ParameterState& state : find_state_owners(draft_.checkpoint, inventory_)) {
      const NamedTensor& named = tensors_[state.state];
      const Shape& shape = named.shape();
      const Filler filler = is_master_copy(named.path) ? Filler::mean : Filler::zero;
      const auto moving =
          std::ranges::count_if(state.owners, [&](std::size_t owner) { return axes_.contains(owner); });
      if (state.offset) {
        const Tensor part = state.values(inventory_);
        flats[state.state].push_back(values_of(
            moving == 0
                ? part
                : select_along(part, axes_[state.owners.front()], change_.sources, filler, progress_)));
        continue;
      }
      if (state.owners.empty() && shape.size() == 1 && shape[0] > change_.old_rows && !has_weight_of(shape))
        throw cannot_follow(named.path);
      if (std::ranges::count(shape, change_.old_rows) == 0 || (moving == 0 && !state.owners.empty()))
        continue;
      if (moving < std::ssize(state.owners) || (state.owners.empty() && is_size_ambiguous()))
        throw cannot_follow(named.path);
      if (!is_main(named) && !file_at(draft_.checkpoint.source, named.path)->is_changed)
        throw cannot_follow(named.path);
      // A factored moment has only one of its parameter's dimensions.
      const bool is_whole = moving > 0 && shape == tensors_[state.owners.front()].shape();
      const std::size_t axis =
          is_whole ? axes_[state.owners.front()] : std::ranges::find(shape, change_.old_rows) - shape.begin();
      replacements_[state.state] = moved(named.tensor(), axis, filler);
    }
    for (auto& [state, parts] : flats) {
      const DType dtype = tensors_[state].tensor().dtype;
      const StoragePtr joined = concatenate(std::move(parts));
      replacements_[state] =
          make_tensor(dtype, {static_cast<std::int64_t>(joined->size() / size_of(dtype))}, joined);
    }
  }

  bool has_weight_of(const Shape& shape) const {
    return std::ranges::any_of(tensors_, [&](const NamedTensor& named) {
      return named.is_weight() && std::ranges::count(named.shape(), shape[0]) > 0;
    });
  }

  Rewrite& draft_;
  const RowChange& change_;
  Progress& progress_;
  Inventory inventory_;
  const std::vector<NamedTensor>& tensors_;
  /// By weight or average.
  std::map<std::size_t, std::size_t> axes_;
  std::map<ViewKey, Tensor> results_;
  std::map<std::size_t, Tensor> replacements_;
};

std::vector<std::string> dictionary_symbols(const std::filesystem::path& path) {
  std::vector<std::string> symbols(special_symbols.begin(), special_symbols.end());
  for (DictionaryEntry& entry : read_dictionary_file(path)) symbols.push_back(std::move(entry.symbol));
  return symbols;
}

}  // namespace

std::int64_t vocabulary_rows(const Checkpoint& checkpoint, const std::vector<std::string>& globs,
                             std::int64_t least, const std::string& origin) {
  const Inventory inventory = take_inventory(checkpoint);
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(inventory.tensors, [&](const NamedTensor& named) {
          return named.is_weight() && named.matches(glob);
        }))
      throw Error(fmt::format("--vocab-weight {} matches no weight", shell_quote(glob)),
                  Hint{"`ckpt inspect --tensors` lists them"});
  }
  std::map<std::int64_t, std::string> tables;
  bool has_the_size = false;
  for (const NamedTensor& named : inventory.tensors) {
    if (const auto axis = named_axis(named, globs)) tables.emplace(named.shape()[*axis], named.name);
    has_the_size =
        has_the_size || (named.is_weight() && named.shape().size() == 2 && named.shape()[0] == least);
  }
  constexpr std::int64_t most_rows = 1 << 26;
  if (!tables.empty() && tables.rbegin()->first > most_rows)
    throw Error(tables.rbegin()->second + " has more rows than the limit of 67 million");
  if (tables.empty() && has_the_size) return least;
  if (const auto fitting = tables.lower_bound(least);
      fitting != tables.end() && (globs.empty() || tables.size() == 1))
    return fitting->first;
  std::vector<std::string> sizes;
  for (const auto& [rows, name] : tables) sizes.push_back(fmt::format("{} has {}", name, rows));
  throw Error(fmt::format("{}, but {}", origin,
                          sizes.empty() ? "no weight looks like an embedding" : list_some(sizes)),
              Hint{"check --old-dict, or name the weights with --vocab-weight"});
}

RowChange rows_by_symbol(const std::vector<std::string>& old_symbols,
                         const std::vector<std::string>& new_symbols, std::int64_t old_rows) {
  // Where a symbol is listed twice, look-ups use the later row. A special symbol keeps its own.
  std::unordered_map<std::string_view, std::int64_t> rows;
  for (std::int64_t row = 0; const std::string& symbol : old_symbols) rows[symbol] = row++;
  RowChange change{old_rows};
  for (const std::string& symbol : new_symbols) {
    const std::size_t row = change.sources.size();
    const bool is_special =
        row < std::min(special_symbols.size(), old_symbols.size()) && old_symbols[row] == symbol;
    change.sources.push_back(is_special              ? std::ssize(change.sources)
                             : rows.contains(symbol) ? rows[symbol]
                                                     : new_row);
  }
  for (auto row = std::ssize(old_symbols); row < old_rows; ++row) change.sources.push_back(row);
  return change;
}

void move_rows(Rewrite& draft, const RowChange& change, const std::vector<std::string>& globs,
               Progress& progress) {
  drop_stale_copies(draft);
  Tally tally(draft, true);
  for (const EditPlace& place :
       places_of(draft, [](const FolderFile& file) { return file.role == FileRole::optimizer; }))
    keep_changes(draft, place);
  RowMover(draft, change, progress).run(globs);
  if (const auto added = std::ranges::count(change.sources, new_row); added > 0)
    draft.notes.push_back(
        fmt::format("Started {} at the mean of the old rows.", format_count(added, "new symbol")));
  move_token_ids(draft, change);
  tally.record("reshaped");
  tally.finish();
}

void change_dictionary(Rewrite& draft, const EditOptions& options, Progress& progress) {
  const std::vector<FolderFile>& folder = draft.checkpoint.source.folder;
  if (std::ranges::count(folder, FileRole::tokenizer, &FolderFile::role) > 0 ||
      !draft.checkpoint.root.at("text/source/dictionary").is_none())
    throw Error("it has a tokenizer, which must change with its vocabulary", Hint{"call edit_checkpoint()"});
  const std::vector<std::string> old_symbols = dictionary_symbols(options.old_dictionary);
  const std::int64_t rows =
      vocabulary_rows(draft.checkpoint, options.vocabulary_weights, std::ssize(old_symbols),
                      fmt::format("{} gives {} rows", options.old_dictionary.string(), old_symbols.size()));
  move_rows(draft, rows_by_symbol(old_symbols, dictionary_symbols(options.new_dictionary), rows),
            options.vocabulary_weights, progress);
}

}  // namespace ckpt
