#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "analysis/survey.h"
#include "ckpt/text.h"
#include "io/dictionary_file.h"
#include "layout/recognise.h"
#include "model/storages.h"
#include "model/views.h"
#include "support/strings.h"
#include "surgery/edits.h"
#include "surgery/rows.h"

namespace ckpt {
namespace {

bool names_vocabulary(std::string_view name) {
  const std::string dotted = '.' + std::string(name);
  return std::ranges::any_of(
      std::array{".embed_tokens.weight", ".output_projection.weight", ".embed_out", ".lm_head.weight",
                 ".lm_head.bias", ".lm_head.decoder.weight", ".lm_head.decoder.bias",
                 ".word_embeddings.weight", ".shared.weight", ".fc3.weight", ".fc3.bias"},
      [&](const char* ending) { return dotted.ends_with(ending); });
}

class VocabularyEditor {
 public:
  VocabularyEditor(Rewrite& draft, const EditOptions& options, Progress& progress)
      : draft_(draft),
        options_(options),
        progress_(progress),
        survey_(draft.checkpoint, false, false, progress),
        old_symbols_(symbols_of(options.old_dictionary)),
        new_symbols_(symbols_of(options.new_dictionary)) {}

  void run() {
    choose_weights();
    plan_rows();
    // Planned against the old shapes, and only then applied.
    std::vector<std::pair<Tensor*, Tensor>> changes;
    for (const std::size_t name : chosen_)
      changes.emplace_back(&survey_[name].tensor(), moved(survey_[name].tensor(), Filler::mean));
    plan_optimizer(changes);
    for (auto& [tensor, replacement] : changes) *tensor = std::move(replacement);
    if (const Value config = draft_.checkpoint.source.metadata["config"];
        config["vocab_size"].integer() == old_rows_) {
      config.fields()->set("vocab_size", sources_.size());
    }
    report();
  }

 private:
  static std::vector<std::string> symbols_of(const std::filesystem::path& path) {
    std::vector<std::string> symbols(special_symbols.begin(), special_symbols.end());
    for (DictionaryEntry& entry : read_dictionary_file(path)) symbols.push_back(std::move(entry.symbol));
    return symbols;
  }

  void choose_weights() {
    const auto& globs = options_.vocabulary_weights;
    std::map<std::int64_t, std::vector<std::size_t>> by_rows;
    for (std::size_t name = 0; name < survey_.size(); ++name) {
      const NamedTensor& named = survey_[name];
      const bool is_candidate =
          globs.empty()
              ? names_vocabulary(named.name)
              : std::ranges::any_of(globs, [&](const std::string& glob) { return named.matches(glob); });
      if (is_candidate && named.is_weight() && !named.shape().empty())
        by_rows[named.shape()[0]].push_back(name);
    }
    // A task adds a few rows, so the right tables are the smallest that hold the dictionary.
    const auto fitting = by_rows.lower_bound(std::ssize(old_symbols_));
    if (fitting == by_rows.end() || (!globs.empty() && by_rows.size() > 1)) {
      std::vector<std::string> sizes;
      for (const auto& [rows, names] : by_rows)
        sizes.push_back(fmt::format("{} has {}", survey_[names.front()].name, rows));
      throw Error(
          fmt::format("{} gives {} rows (4 special symbols and {} entries), but {}; check --old-dict, or "
                      "name the weights "
                      "with --vocab-weight",
                      options_.old_dictionary.string(), old_symbols_.size(), old_symbols_.size() - 4,
                      sizes.empty() ? "no weight looks like an embedding" : list_some(sizes)));
    }
    old_rows_ = fitting->first;
    for (const std::size_t name : fitting->second) originals_.insert(survey_.original(name));

    std::set<std::string> names;
    for (std::size_t name = 0; name < survey_.size(); ++name) {
      if (!originals_.contains(survey_.original(name)) || survey_[name].role == Role::optimizer) continue;
      chosen_.push_back(name);
      names.insert(without_wrappers(survey_[name].name));
    }
    for (std::size_t name = 0; name < survey_.size(); ++name) {
      if (survey_[name].role == Role::ema && names.contains(without_wrappers(survey_[name].name)))
        chosen_.push_back(name);
    }
  }

  void plan_rows() {
    // Where a symbol is listed twice, look-ups use the later row.
    std::unordered_map<std::string_view, std::int64_t> rows;
    for (std::int64_t row = 0; const std::string& symbol : old_symbols_) rows[symbol] = row++;
    for (const std::string& symbol : new_symbols_) {
      const auto found = rows.find(symbol);
      const bool is_special = sources_.size() < special_symbols.size();
      sources_.push_back(is_special ? std::ssize(sources_) : found == rows.end() ? new_row : found->second);
    }
    for (auto row = std::ssize(old_symbols_); row < old_rows_; ++row) sources_.push_back(row);
  }

  /// Names on one view get one result, and so stay tied.
  Tensor moved(const Tensor& tensor, Filler filler) {
    if (tensor.shape.empty() || tensor.shape[0] != old_rows_ || !is_floating(tensor.dtype)) {
      throw Error(fmt::format("a {} tensor of shape {} cannot follow a vocabulary of {} rows",
                              name_of(tensor.dtype), format_shape(tensor.shape), old_rows_));
    }
    const auto known = results_.find(view_key(tensor));
    return known != results_.end()
               ? known->second
               : results_.emplace(view_key(tensor), select_rows(tensor, sources_, filler, progress_))
                     .first->second;
  }

  /// The optimizer's parameters in its own order: the state dict's, without buffers and repeats.
  std::vector<std::size_t> parameters() const {
    std::vector<std::size_t> names;
    for (std::size_t name = 0; name < survey_.size(); ++name) {
      const NamedTensor& named = survey_[name];
      if (named.is_weight() && survey_.original(name) == name && is_floating(named.tensor().dtype) &&
          !is_bookkeeping(named.name))
        names.push_back(name);
    }
    return names;
  }

  void plan_optimizer(std::vector<std::pair<Tensor*, Tensor>>& changes) {
    const std::vector<std::size_t> order = parameters();
    std::set<Shape> vocabulary_shapes;
    std::set<Shape> other_shapes;
    std::uint64_t flat_size = 0;
    for (const std::size_t name : order) {
      (originals_.contains(name) ? vocabulary_shapes : other_shapes).insert(survey_[name].shape());
      flat_size += survey_[name].tensor().element_count();
    }
    bool has_state = false;
    const std::size_t weight_changes = changes.size();
    for (const NamedTensor& named : survey_.inventory.tensors) {
      if (named.role != Role::optimizer) continue;
      has_state = true;
      const Filler filler = is_master_copy(named.path) ? Filler::mean : Filler::zero;
      if (order.size() > 1 && named.shape() == Shape{static_cast<std::int64_t>(flat_size)}) {
        changes.emplace_back(&named.tensor(), moved_within_flat(named.tensor(), order, filler));
      } else if (vocabulary_shapes.contains(named.shape()) &&
                 (!other_shapes.contains(named.shape()) || belongs_to_vocabulary(named, order))) {
        changes.emplace_back(&named.tensor(), moved(named.tensor(), filler));
      }
    }
    if (has_state && changes.size() == weight_changes) {
      throw Error("the vocabulary's rows cannot be found in its optimizer state; run `ckpt strip` first");
    }
    moved_optimizer_ = has_state;
  }

  /// For state whose shape another weight has too: its parameter number decides.
  bool belongs_to_vocabulary(const NamedTensor& state, const std::vector<std::size_t>& order) const {
    std::optional<std::int64_t> number;
    for (const std::string_view part : split(state.name, "."))
      number = parse_integer(part) ? parse_integer(part) : number;
    if (!number || *number < 0 || *number >= std::ssize(order) ||
        survey_[order[*number]].shape() != state.shape()) {
      throw Error(fmt::format("cannot tell whether {} belongs to the vocabulary; run `ckpt strip` first",
                              state.path));
    }
    return originals_.contains(order[*number]);
  }

  /// fairseq's --fp16 keeps each moment as one concatenation of all the parameters.
  Tensor moved_within_flat(const Tensor& flat, const std::vector<std::size_t>& order, Filler filler) const {
    std::vector<StoragePtr> parts;
    std::int64_t offset = 0;
    for (const std::size_t name : order) {
      const auto count = static_cast<std::int64_t>(survey_[name].tensor().element_count());
      const Tensor part =
          make_tensor(flat.dtype, survey_[name].shape(), values_of(rows_of(flat, offset, count)));
      parts.push_back(originals_.contains(name) ? select_rows(part, sources_, filler, progress_).storage
                                                : part.storage);
      offset += count;
    }
    const StoragePtr joined = concatenate(std::move(parts));
    return make_tensor(flat.dtype, {static_cast<std::int64_t>(joined->size() / size_of(flat.dtype))}, joined);
  }

  void report() {
    std::vector<std::string> paths;
    paths.reserve(chosen_.size());
    for (const std::size_t name : chosen_) paths.push_back(survey_[name].path);
    const auto added = std::ranges::count(sources_, new_row);
    draft_.notes.push_back(fmt::format("The vocabulary went from {} to {} rows in {}{}.", old_rows_,
                                       sources_.size(), list_some(paths, 6),
                                       moved_optimizer_ ? ", and in the optimizer state" : ""));
    if (added > 0)
      draft_.notes.push_back(
          fmt::format("{} start at the mean of the old rows.", format_count(added, "new symbol")));
    if (const auto extra = old_rows_ - std::ssize(old_symbols_); extra > 0) {
      draft_.notes.push_back(
          fmt::format("The {} past the old dictionary (language tokens or <mask>) follow the new one.",
                      format_count(extra, "row")));
    }
  }

  Rewrite& draft_;
  const EditOptions& options_;
  Progress& progress_;
  Survey survey_;
  std::vector<std::string> old_symbols_;
  std::vector<std::string> new_symbols_;
  std::int64_t old_rows_ = 0;
  std::set<std::size_t> originals_;
  std::vector<std::size_t> chosen_;
  /// For each new row, the old one that it takes.
  std::vector<std::int64_t> sources_;
  std::map<ViewKey, Tensor> results_;
  bool moved_optimizer_ = false;
};

}  // namespace

void change_vocabulary(Rewrite& draft, const EditOptions& options, Progress& progress) {
  VocabularyEditor(draft, options, progress).run();
}

}  // namespace ckpt
