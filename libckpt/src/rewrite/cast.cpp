#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ckpt/text.h"
#include "kernels/numbers.h"
#include "layout/recognise.h"
#include "model/casting.h"
#include "rewrite/compact.h"
#include "rewrite/steps.h"
#include "support/strings.h"

namespace ckpt {
namespace {

std::string_view owner_of(std::string_view name) {
  const std::size_t packed = name.find("_packed_params");
  return name.substr(0, packed != name.npos ? packed : name.rfind('.') + 1);
}

/// The modules that PyTorch has quantized. It insists that their scales and biases stay fp32.
std::set<std::string_view> quantized_modules(const Inventory& inventory) {
  std::set<std::string_view> modules;
  for (const NamedTensor& named : inventory.tensors) {
    if (is_quantized(named.tensor().dtype) || contains(named.name, "_packed_params") ||
        last_part(named.name, ".") == "zero_point") {
      modules.insert(owner_of(named.name));
    }
  }
  return modules;
}

class Caster {
 public:
  Caster(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
         const RewriteOptions& options)
      : draft_(draft),
        inventory_(inventory),
        facts_(facts),
        options_(options),
        target_(*options.dtype),
        quantized_(quantized_modules(inventory)),
        outcome_{target_} {
    // What shares a weight's bytes outside the training state is that weight, and goes with it.
    for (std::size_t name = 0; name < inventory.tensors.size(); ++name) {
      if (inventory.tensors[name].is_training_state()) continue;
      names_.push_back(name);
      tensors_.push_back(&inventory.tensors[name].tensor());
    }
  }

  void run() {
    for (const Region& region : find_regions(tensors_)) {
      if (should_cast(region) && accept_rounding(region)) cast(region);
    }
    draft_.cast = outcome_;
    report();
  }

 private:
  const NamedTensor& named(std::size_t member) const { return inventory_.tensors[names_[member]]; }

  template <typename Predicate>
  bool any_member(const Region& region, Predicate predicate) const {
    return std::ranges::any_of(region.members, [&](std::size_t member) { return predicate(named(member)); });
  }

  bool should_cast(const Region& region) {
    const NamedTensor& first = named(region.members.front());
    const DType from = first.tensor().dtype;
    if (!is_floating(from) || from == target_ ||
        (options_.only_if_smaller && size_of(from) <= size_of(target_)))
      return false;
    if (!any_member(region, [](const NamedTensor& tensor) { return tensor.is_weight(); })) return false;
    const auto is_kept = [&](const NamedTensor& tensor) {
      return contains(tensor.path, "@quantizer") || quantized_.contains(owner_of(tensor.name)) ||
             std::ranges::any_of(options_.keep,
                                 [&](const std::string& glob) { return tensor.matches(glob); });
    };
    if (any_member(region, is_kept)) return false;
    const auto cannot_follow = [&](const NamedTensor& tensor) {
      return tensor.tensor().dtype != from ||
             (tensor.record().kind == TensorRecord::Kind::numpy && target_ == DType::bfloat16);
    };
    if (!any_member(region, cannot_follow)) return true;
    impossible_.push_back(first.path);
    return false;
  }

  /// Applies the overflow policy, and counts the error of a region that is cast.
  bool accept_rounding(const Region& region) {
    std::vector<std::size_t> meaningful;
    std::ranges::copy_if(region.members, std::back_inserter(meaningful),
                         [&](std::size_t member) { return !is_placeholder(named(member).name); });
    const auto rounding = [&](std::size_t member) { return facts_[names_[member]].rounding; };
    const auto overflowing =
        std::ranges::find_if(meaningful, [&](std::size_t member) { return rounding(member).overflows > 0; });
    if (overflowing != meaningful.end()) {
      const std::string& path = named(*overflowing).path;
      if (options_.on_overflow == OnOverflow::error) {
        throw Error(fmt::format(
            "{} has {} beyond the range of {}; use --on-overflow keep or clamp, or a wider --dtype", path,
            format_count(rounding(*overflowing).overflows, "value"), name_of(target_)));
      }
      overflowed_.push_back(path);
      if (options_.on_overflow == OnOverflow::keep) return false;
      const Statistics range = *statistics(stored_values(named(*overflowing).tensor()));
      count_error(std::max(range.max, -range.min) - largest_finite(target_), path);
    }
    for (const std::size_t member : meaningful) {
      count_error(rounding(member).max_error, named(member).path);
      // A few values round to zero in any large model. Many mean that the tensor's scale does not suit the
      // dtype.
      if (rounding(member).underflows > named(member).tensor().element_count() / 100)
        underflowed_.push_back(named(member).path);
    }
    return true;
  }

  void count_error(double error, const std::string& path) {
    if (error <= outcome_.max_error) return;
    outcome_.max_error = error;
    outcome_.max_error_path = path;
  }

  void cast(const Region& region) {
    isolate(region, tensors_);
    const Tensor& first = *tensors_[region.members.front()];
    const bool clamp = options_.on_overflow == OnOverflow::clamp;
    const StoragePtr storage = cast_storage(first.storage, first.dtype, target_, clamp);
    for (const std::size_t member : region.members) {
      tensors_[member]->storage = storage;
      tensors_[member]->dtype = target_;
      outcome_.tensors += named(member).is_weight() ? 1 : 0;
    }
  }

  void report() {
    const auto warn = [&](const std::vector<std::string>& paths, const std::string& what) {
      constexpr std::size_t most_named = 10;
      if (!paths.empty()) draft_.warnings.push_back(what + ": " + list_some(paths, most_named));
    };
    const bool clamped = options_.on_overflow == OnOverflow::clamp;
    warn(overflowed_, fmt::format("{} for values beyond the range of {}", clamped ? "clamped" : "not cast",
                                  name_of(target_)));
    warn(underflowed_,
         fmt::format("over 1% of the values are too small for {} and became zero", name_of(target_)));
    warn(impossible_, "not cast, being NumPy arrays or sharing their bytes with another dtype");
    for (const std::string& glob : options_.keep) {
      if (std::ranges::none_of(inventory_.tensors, [&](const NamedTensor& tensor) {
            return tensor.is_weight() && tensor.matches(glob);
          })) {
        draft_.warnings.push_back(
            fmt::format("--keep {} matches no weight, and has no effect", shell_quote(glob)));
      }
    }
  }

  Rewrite& draft_;
  const Inventory& inventory_;
  const std::vector<WeightFacts>& facts_;
  const RewriteOptions& options_;
  DType target_;
  std::set<std::string_view> quantized_;
  CastOutcome outcome_;
  std::vector<std::size_t> names_;
  std::vector<Tensor*> tensors_;
  std::vector<std::string> overflowed_;
  std::vector<std::string> underflowed_;
  std::vector<std::string> impossible_;
};

}  // namespace

void cast_weights(Rewrite& draft, const Inventory& inventory, const std::vector<WeightFacts>& facts,
                  const RewriteOptions& options) {
  Caster(draft, inventory, facts, options).run();
}

}  // namespace ckpt
