#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ckpt/text.h"
#include "ckpt/warning.h"
#include "kernels/numbers.h"
#include "layout/parameters.h"
#include "model/casting.h"
#include "rewrite/compact.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {
namespace {

/// Why a floating weight keeps its dtype, or how its cast deserves a warning.
enum class Remark : std::uint8_t {
  meta,
  quantized,
  in_module,
  island,
  untrained,
  tiny,
  impossible,
  overflow,
  underflow
};

class Caster {
 public:
  Caster(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
         const RewriteOptions& options)
      : draft_(draft), inventory_(inventory), facts_(facts), options_(options) {
    // What shares a weight's bytes outside the optimizer is that weight, and goes with it.
    for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
      const NamedTensor& named = inventory.tensors[name];
      if (named.role == Role::optimizer || (named.role == Role::ema && !named.is_model && !options.use_ema))
        continue;
      names_.push_back(name);
      tensors_.push_back(&named.tensor());
      if (named.is_model && named.form == Form::shard && !options.only_if_smaller) {
        throw Error(fmt::format("{} is one rank's shard of a {}, which cannot be cast by itself", named.name,
                                named.logical->scheme),
                    Hint{"save the full state dict, and cast that"});
      }
    }
    const std::optional<DType> main = main_dtype(inventory, 2);
    has_islands_ = options.only_if_smaller && main && size_of(*main) == 2;
    takes_bfloat_ = options.only_if_smaller && holds_bfloat(draft.checkpoint.source);
    outcome_.dtype =
        takes_bfloat_ && (main == DType::bfloat16 || fits_bfloat_alone()) ? DType::bfloat16 : *options.dtype;
  }

  void run() {
    for_each_region(tensors_, [&](const Region& region) {
      if (!is_castable(region)) return;
      const DType target = target_for(region);
      if (may_round(region, target) && accept_rounding(region, target)) cast(region, target);
    });
    draft_.cast = outcome_;
    report();
  }

 private:
  const NamedTensor& named(std::size_t member) const { return inventory_.tensors[names_[member]]; }
  const WeightFacts& facts(std::size_t member) const { return facts_[names_[member]]; }

  template <typename Predicate>
  bool any_member(const Region& region, Predicate predicate) const {
    return std::ranges::any_of(region.members, [&](std::size_t member) { return predicate(named(member)); });
  }

  bool remark(Remark why, const Region& region) {
    remarks_[why].push_back(named(region.members.front()).path);
    return false;
  }

  /// True of a model that was trained in bfloat16 and widened.
  bool fits_bfloat_alone() const {
    bool misses_half = false;
    for (std::size_t member = 0; member < names_.size(); ++member) {
      if (size_of(tensors_[member]->dtype) <= 2 ||
          !(is_layer_parameter(named(member)) || is_large_matrix(named(member))))
        continue;
      if (!is_floating(tensors_[member]->dtype)) continue;
      if (!facts(member).fits_bfloat) return false;
      misses_half = misses_half || !facts(member).fits_half;
    }
    return misses_half;
  }

  /// What the cast would do. The scan has measured the dtype that was asked for, and where another is exact.
  simd::Rounding rounding(std::size_t member, DType target) const {
    return target == options_.dtype && named(member).form != Form::placeholder ? facts(member).rounding
                                                                               : simd::Rounding();
  }

  bool is_exact(const Region& region, DType target) const {
    return std::ranges::all_of(region.members, [&](std::size_t member) {
      if (!named(member).is_model || named(member).form == Form::placeholder) return true;
      if (target != options_.dtype) return facts(member).fits_bfloat;
      return facts(member).rounding.max_error == 0 && facts(member).rounding.overflows == 0;
    });
  }

  DType target_for(const Region& region) const {
    const auto is_array = [](const NamedTensor& tensor) {
      return tensor.record().kind == TensorRecord::Kind::numpy;
    };
    if (!takes_bfloat_ || any_member(region, is_array) || !is_exact(region, DType::bfloat16))
      return *options_.dtype;
    return outcome_.dtype == DType::bfloat16 || !is_exact(region, *options_.dtype) ? DType::bfloat16
                                                                                   : *options_.dtype;
  }

  bool is_castable(const Region& region) {
    const DType from = named(region.members.front()).tensor().dtype;
    if (!is_floating(from) || from == options_.dtype ||
        (options_.only_if_smaller && size_of(from) <= size_of(*options_.dtype)))
      return false;
    const auto is_kept = [&](const NamedTensor& tensor) {
      return std::ranges::any_of(options_.keep,
                                 [&](const std::string& glob) { return tensor.matches(glob); });
    };
    if (!any_member(region, [](const NamedTensor& tensor) { return tensor.is_model; }) ||
        any_member(region, is_kept))
      return false;
    if (named(region.members.front()).form == Form::meta) return remark(Remark::meta, region);
    if (any_member(region, [](const NamedTensor& tensor) { return !may_be_cast(tensor); }))
      return remark(Remark::quantized, region);
    const auto runs_as_stored = [&](const NamedTensor& tensor) {
      return !may_be_narrowed(tensor, *inventory_.layout.framework);
    };
    if (options_.only_if_smaller && any_member(region, runs_as_stored))
      return remark(Remark::in_module, region);
    // llama.cpp needs its vectors and position tables in float32, so rounding them would save nothing.
    const auto stays_wide = [](const NamedTensor& tensor) {
      return tensor.shape().size() < 2 ||
             is_one_of(tensor.name, {"position_embd.weight", "token_types.weight"});
    };
    if (options_.only_if_smaller && draft_.checkpoint.source.format == "gguf" &&
        any_member(region, stays_wide))
      return false;
    const auto cannot_follow = [&](const NamedTensor& tensor) {
      return tensor.tensor().dtype != from ||
             (tensor.record().kind == TensorRecord::Kind::numpy && options_.dtype == DType::bfloat16);
    };
    return !any_member(region, cannot_follow) || remark(Remark::impossible, region);
  }

  /// A release rounds only what was trained, since training leaves noise far above the rounding.
  bool may_round(const Region& region, DType target) {
    if (!options_.release || is_exact(region, target)) return true;
    const auto must_follow = [&](const NamedTensor& tensor) {
      return !may_be_narrowed(tensor, *inventory_.layout.framework);
    };
    if (any_member(region, must_follow)) return true;
    if (has_islands_) return remark(Remark::island, region);
    double error = 0;
    for (const std::size_t member : region.members)
      error = std::max(error, rounding(member, target).max_error);
    // Ids in a floating table show by moving a whole number.
    if (!any_member(region, is_layer_parameter) && !(any_member(region, is_large_matrix) && error < 0.5))
      return remark(Remark::untrained, region);
    return !is_all_subnormal(region, target, error) || remark(Remark::tiny, region);
  }

  /// Below 2^-14, float16 has ever fewer digits.
  bool is_all_subnormal(const Region& region, DType target, double error) const {
    constexpr double smallest_normal = 0x1p-14;
    if (target != DType::float16 || error > smallest_normal * 0x1p-11) return false;
    const Statistics range = *statistics(stored_values(named(region.members.front()).tensor()));
    return std::max(range.max, -range.min) < smallest_normal;
  }

  /// Applies the overflow policy, and counts the error of a region that is cast.
  bool accept_rounding(const Region& region, DType target) {
    const auto overflowing = std::ranges::find_if(
        region.members, [&](std::size_t member) { return rounding(member, target).overflows > 0; });
    if (overflowing != region.members.end()) {
      const std::string& path = named(*overflowing).path;
      if (options_.on_overflow == OnOverflow::error) {
        throw Error(
            fmt::format("{} has {} beyond the range of {}", path,
                        format_count(rounding(*overflowing, target).overflows, "value"), name_of(target)),
            Hint{"use --on-overflow keep or clamp, or a wider --dtype"});
      }
      remarks_[Remark::overflow].push_back(path);
      if (options_.on_overflow == OnOverflow::keep) return false;
      const Statistics range = *statistics(stored_values(named(*overflowing).tensor()));
      count_error(std::max(range.max, -range.min) - largest_finite(target), path);
    }
    for (const std::size_t member : region.members) {
      count_error(rounding(member, target).max_error, named(member).path);
      // A few values round to zero in any large model. Many mean that the tensor's scale does not suit the
      // dtype.
      if (rounding(member, target).underflows > named(member).tensor().element_count() / 100)
        remarks_[Remark::underflow].push_back(named(member).path);
    }
    return true;
  }

  void count_error(double error, const std::string& path) {
    if (error <= outcome_.max_error) return;
    outcome_.max_error = error;
    outcome_.max_error_path = path;
  }

  void cast(const Region& region, DType target) {
    isolate(region, tensors_);
    const Tensor& first = *tensors_[region.members.front()];
    const bool clamp = options_.on_overflow == OnOverflow::clamp;
    const StoragePtr storage = cast_storage(first.storage, first.dtype, target, clamp);
    for (const std::size_t member : region.members) {
      tensors_[member]->storage = storage;
      tensors_[member]->dtype = target;
      outcome_.tensors += named(member).is_model ? 1 : 0;
      others_ += named(member).is_model && target != outcome_.dtype ? 1 : 0;
    }
  }

  void report() {
    const DType other = outcome_.dtype == DType::bfloat16 ? *options_.dtype : DType::bfloat16;
    if (others_ > 0 && others_ == outcome_.tensors) {
      draft_.cast->dtype = other;
    } else if (others_ > 0) {
      draft_.notes.push_back(fmt::format("{} of those went to {} instead, which holds them exactly.",
                                         format_count(others_), name_of(other)));
    }
    const std::string_view dtype = name_of(*options_.dtype);
    for (const auto& [why, paths] : remarks_) {
      const auto note = [&](const char* reason) {
        draft_.notes.push_back(fmt::format("Did not cast {}, {}: {}.", format_count(paths.size(), "tensor"),
                                           reason, list_some(paths)));
      };
      const auto warn = [&](std::string_view code, const std::string& what) {
        draft_.warnings.push_back(coded(code, what + ": " + list_some(paths, 10)));
      };
      switch (why) {
        case Remark::meta: warn("no_values", "these are on the meta device, and have no values"); break;
        case Remark::quantized:
          note("being masks, or parts of quantized, sharded or normalized weights");
          break;
        case Remark::in_module:
          note("since a pickled module runs in the dtype that it is stored in, which --dtype changes");
          break;
        case Remark::island: note("which a 16-bit model keeps wider on purpose"); break;
        case Remark::untrained: note("which nothing shows to be trained parameters"); break;
        case Remark::tiny: note("whose values are all too small for float16's precision"); break;
        case Remark::impossible:
          warn("not_cast", "not cast, being NumPy arrays or sharing their bytes with another dtype");
          break;
        case Remark::overflow:
          warn("overflow",
               fmt::format("{} for values beyond the range of {}",
                           options_.on_overflow == OnOverflow::clamp ? "clamped" : "not cast", dtype));
          break;
        case Remark::underflow:
          warn("underflow", fmt::format("over 1% of the values are too small for {} and became zero", dtype));
          break;
      }
    }
  }

  Rewrite& draft_;
  const Inventory& inventory_;
  const std::vector<WeightFacts>& facts_;
  const RewriteOptions& options_;
  bool has_islands_ = false;
  bool takes_bfloat_ = false;
  CastOutcome outcome_;
  /// How many went to the other 16-bit dtype.
  std::uint64_t others_ = 0;
  std::vector<std::size_t> names_;
  std::vector<Tensor*> tensors_;
  std::map<Remark, std::vector<std::string>> remarks_;
};

}  // namespace

void cast_weights(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
                  const RewriteOptions& options) {
  Caster(draft, inventory, facts, options).run();
}

}  // namespace ckpt
