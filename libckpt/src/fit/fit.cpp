#include "ckpt/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "diff/comparison.h"
#include "fit/conversion.h"
#include "fit/misfits.h"
#include "fit/patch_grid.h"
#include "fit/reshape.h"
#include "fit/suggestions.h"
#include "fit/supply.h"
#include "fit/target_files.h"
#include "model/meta.h"
#include "model/storages.h"
#include "model/views.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {
namespace {

Weights weights_of(const Checkpoint& checkpoint, const Inventory& inventory) {
  Weights weights;
  for (const NamedTensor& named : inventory.tensors) {
    if (named.is_weight() && named.form != Form::attribute) weights.push_back(&named);
  }
  if (weights.empty())
    throw Error(checkpoint.source.path, "it holds no weights of one model",
                Hint{checkpoint.source.folder.empty() ? "" : "name the folder of one of its parts"});
  const Framework& framework = *inventory.layout.framework;
  if (framework.is_rank_file && framework.is_rank_file(checkpoint))
    throw Error(checkpoint.source.path, "it holds one rank's part of a model",
                Hint{"name the folder of all the ranks"});
  return weights;
}

/// A buffer that a model works out from its settings, and that training does not change.
bool is_derived(const NamedTensor& named) {
  const std::string_view key = last_part(named.name, ".");
  return named.is_for_loader() || (key == "bias" && named.shape().size() == 4) ||
         is_one_of(key, {"_float_tensor", "position_ids", "token_type_ids", "inv_freq", "masked_bias",
                         "causal_mask", "attn_mask", "num_batches_tracked", "relative_position_index"});
}

bool is_encoded(const NamedTensor& named) {
  return named.form == Form::codes || !named.record().quantizer.is_none();
}

/// Names of the target that are tied, and so get one value.
using TiedNames = std::vector<std::size_t>;

class Fitter {
 public:
  Fitter(const Checkpoint& source, Fitting& result, const FitOptions& options, Progress& progress)
      : source_(source),
        result_(result),
        draft_(result.rewrite),
        options_(options),
        progress_(progress),
        source_inventory_(take_inventory(source)),
        target_inventory_(take_inventory(draft_.checkpoint)),
        offered_(weights_of(source, source_inventory_)),
        wanted_(weights_of(draft_.checkpoint, target_inventory_)),
        supply_(source, offered_, wanted_, options),
        is_used_(offered_.size()) {}

  void run() {
    refuse_idle_globs();
    for (const TiedNames& names : tied_names()) settle(names);
    find_unused();
    if (!misfits_.empty()) throw failure();
    draft_.cast = conversions_.measure(progress_);
    for (const auto& [names, values] : planned_) store(names, values);
    for (const Ema& ema : target_inventory_.emas) {
      for (const auto& [average, live] : ema.twins) {
        Tensor& tensor = target_inventory_.tensors[average].tensor();
        tensor = separate(conversions_.convert(target_inventory_.tensors[average].path,
                                               target_inventory_.tensors[live].tensor(), tensor.dtype));
      }
    }
    warn();
  }

 private:
  static Tensor separate(const Tensor& values) {
    return make_tensor(values.dtype, values.shape, stored_as(values_of(values), values.byte_count()));
  }

  bool matches_any(const std::vector<std::string>& globs, const TiedNames& names) const {
    return std::ranges::any_of(globs, [&](const std::string& glob) {
      return std::ranges::any_of(names, [&](std::size_t name) { return wanted_[name]->matches(glob); });
    });
  }

  void refuse_idle_globs() const {
    for (const auto& [flag, globs] :
         {std::pair("--resize", &options_.resize), std::pair("--transpose", &options_.transpose),
          std::pair("--reinit", &options_.reinit)}) {
      for (const std::string& glob : *globs) {
        if (std::ranges::none_of(wanted_, [&](const NamedTensor* named) { return named->matches(glob); }))
          throw Error(draft_.checkpoint.source.path,
                      fmt::format("{} {} matches none of its weights", flag, shell_quote(glob)),
                      Hint{"`ckpt inspect --tensors` lists them"});
      }
    }
  }

  std::vector<TiedNames> tied_names() const {
    std::vector<TiedNames> groups;
    std::map<ViewKey, std::size_t> places;
    for (std::size_t name = 0; name < wanted_.size(); ++name) {
      const auto [place, is_new] = places.emplace(view_key(wanted_[name]->tensor()), groups.size());
      (is_new ? groups.emplace_back() : groups[place->second]).push_back(name);
    }
    return groups;
  }

  bool have_equal_values(const Tensor& first, const Tensor& second) const {
    if (view_key(first) == view_key(second)) return true;
    const TensorPair pair{&first, &second, false};
    return first.shape == second.shape && compare({&pair, 1}, std::nullopt, progress_).front().equal == true;
  }

  void settle(const TiedNames& names) {
    std::map<std::size_t, Offer> offers;
    for (const std::size_t name : names) {
      if (auto offer = supply_.offer_for(name)) offers.emplace(name, std::move(*offer));
    }
    // Where the source has other values under a tied name, --reinit says which to do without.
    const auto is_reinit = [&](std::size_t name) { return matches_any(options_.reinit, {name}); };
    const auto chosen =
        std::ranges::find_if(offers, [&](const auto& entry) { return !is_reinit(entry.first); });
    bool keeps_own = chosen == offers.end() && matches_any(options_.reinit, names);
    for (const std::size_t name : chosen == offers.end() ? TiedNames() : names) {
      const bool differs =
          offers.contains(name) && !have_equal_values(offers[name].values, chosen->second.values);
      keeps_own = keeps_own || (is_reinit(name) && !differs);
      if (!differs) continue;
      if (!is_reinit(name))
        misfits_.push_back(
            {wanted_[name]->name,
             "the target ties it to " + wanted_[chosen->first]->name + ", and here the two differ",
             "reinit"});
      offers.erase(name);
    }
    const NamedTensor& first = *wanted_[names.front()];
    if (keeps_own ||
        (is_derived(first) && (offers.empty() || chosen->second.values.shape != first.tensor().shape))) {
      for (const std::size_t name : names) result_.reinitialized.push_back(wanted_[name]->name);
      if (first.form != Form::placeholder) need_values_of(first);
      for (const auto& [name, offer] : offers) passed_over_.insert(offer.from.begin(), offer.from.end());
    } else if (offers.empty()) {
      for (const std::size_t name : names) {
        misfits_.push_back({wanted_[name]->name, "it is missing here", "reinit"});
        missing_.emplace_back(wanted_[name]->name, wanted_[name]->tensor().shape);
      }
    } else {
      for (const auto& [name, offer] : offers) {
        for (const std::size_t index : offer.from) is_used_[index] = true;
      }
      fill(names, offers, chosen->second);
    }
  }

  void need_values_of(const NamedTensor& wanted) const {
    if (is_meta(wanted.tensor()))
      throw Error(draft_.checkpoint.source.path,
                  wanted.name + " is on the meta device, and has no values to keep",
                  Hint{"save the target from a model on the CPU"});
  }

  void refuse_unlike_encodings(const NamedTensor& wanted, const Offer& offer) const {
    for (const std::size_t index : offer.from) {
      const NamedTensor& given = *offered_[index];
      if (is_meta(given.tensor())) throw Error(given.path + " is on the meta device, and has no values");
      if (!is_encoded(given) && !is_encoded(wanted)) continue;
      if (given.dtype_name() == wanted.dtype_name() && given.shape() == wanted.shape() &&
          offer.values.shape == wanted.tensor().shape && offer.values.dtype == wanted.tensor().dtype)
        continue;
      throw Error(fmt::format("{} is {} {} here and {} {} in the target", wanted.name, given.dtype_name(),
                              format_shape(given.shape()), wanted.dtype_name(), format_shape(wanted.shape())),
                  Hint{"a quantized weight only fits one that is quantized alike; fit the plain model"});
    }
  }

  void fill(const TiedNames& names, const std::map<std::size_t, Offer>& offers, Offer offer) {
    const NamedTensor& first = *wanted_[names.front()];
    const Tensor& own = first.tensor();
    if (offer.values.shape.size() > 1 && matches_any(options_.transpose, names)) {
      offer.values = matrix_transposed(offer.values);
      offer.is_transposed = !offer.is_transposed;
    } else if (own.shape.size() == 2 && own.shape[0] == own.shape[1] && own.shape[0] > 1 &&
               !offer.is_transposed) {
      squares_.push_back(first.name);
    }
    refuse_unlike_encodings(first, offer);
    // Old releases of PyTorch had no tensors without dimensions.
    if (own.element_count() == 1 && offer.values.element_count() == 1)
      offer.values = make_tensor(offer.values.dtype, own.shape, values_of(offer.values));
    const bool is_resized = offer.values.shape != own.shape;
    const bool is_grid = is_resized && own.shape.size() == offer.values.shape.size() &&
                         (own.shape.size() == 2 || own.shape.size() == 3) &&
                         own.shape.end()[-2] != offer.values.shape.end()[-2] &&
                         is_patch_grid(first.name, wanted_);
    if (is_grid && !class_positions(offer.values.shape, own.shape)) {
      misfits_.push_back(
          {first.name, "its grid of patches differs, and is not square on both sides", "reinit"});
      return;
    }
    if (is_resized &&
        (offer.values.shape.size() != own.shape.size() || !matches_any(options_.resize, names))) {
      for (const std::size_t name : names)
        misfits_.push_back(shape_misfit(wanted_[name]->name, offer.values.shape, own.shape,
                                        extends_labels(source_, draft_.checkpoint)));
      return;
    }
    if (!std::ranges::equal(own.shape, offer.values.shape, std::less_equal())) need_values_of(first);
    offer.values = conversions_.convert(first.name, offer.values, own.dtype);
    if (is_grid)
      draft_.notes.push_back(fmt::format(
          "Took {} for a square grid of patches on both sides. For any other image shape, use --reinit.",
          first.name));
    if (is_resized) offer.values = is_grid ? overlaid_grid(own, offer.values) : overlaid(own, offer.values);
    for (const std::size_t name : names) {
      const std::string& to = wanted_[name]->name;
      const std::vector<std::size_t>& from = (offers.contains(name) ? offers.at(name) : offer).from;
      const bool is_renamed = offered_[from.front()]->name != to;
      for (const std::size_t index : is_renamed ? from : TiedNames())
        result_.renamed.push_back({offered_[index]->name, to});
      if (is_resized) result_.resized.push_back(to);
      if (offer.is_transposed) result_.transposed.push_back(to);
      if (!is_renamed && !is_resized && !offer.is_transposed) result_.copied.push_back(to);
    }
    planned_.emplace_back(names, std::move(offer));
  }

  void store(const TiedNames& names, const Offer& offer) {
    const Tensor values = separate(offer.values);
    for (const std::size_t name : names) {
      TensorRecord& record = wanted_[name]->record();
      record.tensor = values;
      record.quantizer = offered_[offer.from.front()]->record().quantizer;
      if (record.device == "meta") record.device = "cpu";
      // A format that cannot tie must still have each name.
      if (name != names.front())
        draft_.ties.push_back(
            {{wanted_[name]->value}, {"added", static_cast<std::int64_t>(values.byte_count())}});
    }
  }

  void find_unused() {
    std::set<ViewKey> used;
    for (std::size_t index = 0; index < offered_.size(); ++index) {
      if (is_used_[index]) used.insert(view_key(offered_[index]->tensor()));
    }
    for (std::size_t index = 0; index < offered_.size(); ++index) {
      if (is_used_[index]) continue;
      const NamedTensor& named = *offered_[index];
      result_.unused.push_back(named.name);
      if (passed_over_.contains(index) || is_derived(named)) continue;
      spare_.emplace_back(supply_.names()[index], named.tensor().shape);
      if (!used.contains(view_key(named.tensor()))) lost_.push_back(named.name);
    }
  }

  DoesNotFit failure() {
    const std::map<std::string, std::string> old_names = likely_old_names(missing_, spare_);
    std::map<std::string, std::vector<std::string>> by_remedy;
    for (Misfit& misfit : misfits_) {
      if (const auto old = old_names.find(misfit.name); old != old_names.end())
        misfit = {misfit.name, fmt::format("{}, but {} has its shape", misfit.cause, old->second), "rename"};
      by_remedy[misfit.remedy].push_back(misfit.name);
    }
    std::vector<std::string> all;
    for (const NamedTensor* named : wanted_) all.push_back(named->name);
    FitOptions remedy{rename_rules(old_names, supply_.names()), globs_for(by_remedy["resize"], all),
                      globs_for(by_remedy["transpose"], all), globs_for(by_remedy["reinit"], all)};
    const std::string cause =
        fmt::format("it does not fit {} of the {} of {}", format_count(misfits_.size()),
                    format_count(wanted_.size(), "weight"), draft_.checkpoint.source.path.string());
    return {source_.source.path, cause, std::move(misfits_), std::move(remedy)};
  }

  void warn() {
    if (!lost_.empty())
      draft_.warnings.push_back(
          coded("unused", fmt::format("the target has no place for {}: {}",
                                      format_count(lost_.size(), "weight"), list_some(lost_, 6))));
    if (!options_.transpose.empty() && !squares_.empty())
      draft_.warnings.push_back(
          coded("square_weights",
                "these fit either way, and were not transposed; if they should be, name them too: " +
                    list_some(squares_, 6)));
    if (std::ranges::any_of(source_inventory_.layout.sections, [](const Section& section) {
          return section.role == Role::ema && section.is_model();
        }))
      draft_.notes.emplace_back(
          "These are the source's live weights. For its EMA, run `ckpt strip --use-ema` on it first.");
  }

  const Checkpoint& source_;
  Fitting& result_;
  Rewrite& draft_;
  const FitOptions& options_;
  Progress& progress_;
  Inventory source_inventory_;
  Inventory target_inventory_;
  Weights offered_;
  Weights wanted_;
  Supply supply_;
  Conversions conversions_;
  std::vector<std::pair<TiedNames, Offer>> planned_;
  std::vector<Misfit> misfits_;
  NamedShapes missing_;
  std::vector<std::string> squares_;

  std::vector<bool> is_used_;
  /// The source's weights in whose place the target keeps its own.
  std::set<std::size_t> passed_over_;
  /// Those that nothing has asked for, under their new names; and of them, those whose values are lost.
  NamedShapes spare_;
  std::vector<std::string> lost_;
};

}  // namespace

Fitting fit(const Checkpoint& source, const Checkpoint& target, const FitOptions& options,
            Progress& progress) {
  Fitting result{begin_rewrite(target)};
  Rewrite& draft = result.rewrite;
  Tally tally(draft, true);
  // Its optimizer's state is that of other values.
  blaming(target.source.path,
          [&] { strip(draft, take_inventory(draft.checkpoint), {.drop_optimizer = true}, tally); });
  draft.notes.clear();
  blaming(source.source.path, [&] { Fitter(source, result, options, progress).run(); });
  tally.record("reshaped");
  tally.finish();
  settle_target_files(result, source);
  return result;
}

}  // namespace ckpt
