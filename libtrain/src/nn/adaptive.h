#pragma once

// Baevski and Auli's adaptive input and Grave et al.'s adaptive softmax: rarer words get narrower vectors.

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "nn/output_layer.h"
#include "options/option_group.h"

namespace ckpt::train {

/// The symbols from `first` on that share a width.
struct Band {
  std::int64_t first = 0;
  std::int64_t size = 0;
  std::int64_t width = 0;

  bool operator==(const Band&) const = default;
};

/// Declares an option such as `20000,60000`. fairseq wants the text back, and not a list.
std::vector<std::int64_t> read_cutoffs(const OptionGroup& in, const std::string& name, std::string_view help);

/// Each band is `factor` times narrower than the last. Errors name `flag`, which gave the cutoffs.
std::vector<Band> make_bands(std::vector<std::int64_t> cutoffs, std::int64_t symbols, std::int64_t width,
                             double factor, std::string_view flag);

class AdaptiveInput {
 public:
  struct Part {
    /// As [symbol, band's channel].
    Parameter& table;
    /// As [channel, band's channel].
    Parameter& widening;
  };

  AdaptiveInput(const Scope& scope, std::vector<Band> bands, std::int64_t width);

  /// As [token, channel].
  at::Tensor operator()(std::span<const std::int64_t> tokens) const;

  const std::vector<Band>& bands() const { return bands_; }
  const Part& part(std::size_t band) const { return parts_[band]; }

 private:
  std::vector<Band> bands_;
  std::vector<Part> parts_;
};

/// The first band's softmax also chooses among the other bands, each of which has a softmax of its own.
class AdaptiveSoftmax : public OutputLayer {
 public:
  struct Ties {
    /// Whose tables to share, if not null. It must have the same bands.
    const AdaptiveInput* input = nullptr;
    bool shares_projections = false;
  };

  AdaptiveSoftmax(const Scope& scope, std::vector<Band> bands, double dropout, Ties ties);

  bool is_adaptive() const override { return true; }
  TokenLoss loss(const at::Tensor& features, std::span<const std::int64_t> targets, double smoothing,
                 Mode mode) const override;
  std::int64_t working_bytes(std::int64_t tokens) const override;
  at::Tensor logits(const at::Tensor& features) const override;

 private:
  struct Tail {
    const Parameter& narrowing;
    const Parameter& table;
  };

  at::Tensor head_weight() const;
  at::Tensor narrowed(const Tail& tail, const at::Tensor& features, double dropout) const;

  std::vector<Band> bands_;
  double dropout_;
  /// A shared projection is stored the other way round.
  bool transposes_;
  /// The rows for the first band's words, and then those for the other bands; in one piece or in two.
  std::vector<const Parameter*> head_;
  std::vector<Tail> tails_;
};

}  // namespace ckpt::train
