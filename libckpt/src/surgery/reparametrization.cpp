#include "surgery/reparametrization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/numbers.h"
#include "support/strings.h"
#include "surgery/computed.h"

namespace ckpt {
namespace {

using ReparametrizationKind = Reparametrization::Kind;

/// What follows the weight's key in the name of each part. Those with a dot lie under `parametrizations`.
constexpr auto part_suffixes = std::to_array<std::pair<ReparametrizationKind, std::string_view>>({
    {ReparametrizationKind::pruning, "_orig _mask"},
    {ReparametrizationKind::pruning, ".original .0.mask"},
    {ReparametrizationKind::spectral_norm, "_orig _u _v"},
    {ReparametrizationKind::spectral_norm, ".original .0._u .0._v"},
    {ReparametrizationKind::weight_norm, "_v _g"},
    {ReparametrizationKind::weight_norm, ".original1 .original0"},
});

/// One dimension of a row-major tensor. The default stands for all of the tensor as one.
struct Slicing {
  std::uint64_t length = 1;
  std::uint64_t stride = 1;

  std::uint64_t slice_of(std::uint64_t at) const { return at / stride % length; }
  std::uint64_t within_slice(std::uint64_t at) const { return at / stride / length * stride + at % stride; }
};

Slicing slicing_of(const Shape& shape, std::size_t axis) {
  Slicing slicing{static_cast<std::uint64_t>(shape[axis])};
  while (++axis < shape.size()) slicing.stride *= shape[axis];
  return slicing;
}

/// Null unless `g` is one number, or one for each index of one dimension.
std::optional<Slicing> slicing_of_norm(const Tensor& v, const Tensor& g) {
  if (g.element_count() == 1) return Slicing();
  for (std::size_t axis = 0; axis < g.shape.size() && g.shape.size() == v.shape.size(); ++axis) {
    if (g.shape[axis] == v.shape[axis] && std::cmp_equal(g.shape[axis], g.element_count()))
      return slicing_of(v.shape, axis);
  }
  return std::nullopt;
}

/// The dimensions that `u` may run along: the first, or for a transposed convolution the second.
std::vector<Slicing> slicings_of_vectors(const Tensor& weight, const Tensor& u, const Tensor& v) {
  std::vector<Slicing> slicings;
  for (std::size_t axis = 0; axis < weight.shape.size(); ++axis) {
    if (u.shape == Shape{weight.shape[axis]} &&
        u.element_count() * v.element_count() == weight.element_count())
      slicings.push_back(slicing_of(weight.shape, axis));
  }
  return slicings;
}

bool has_fitting_shapes(const Reparametrization& found) {
  const std::vector<Tensor>& parts = found.parts;
  if (!can_encode(parts[0].dtype) || parts[0].element_count() == 0 ||
      !std::ranges::all_of(parts, can_decode, &Tensor::dtype))
    return false;
  if (found.kind == ReparametrizationKind::pruning) return parts[0].shape == parts[1].shape;
  if (found.kind == ReparametrizationKind::weight_norm)
    return slicing_of_norm(parts[0], parts[1]).has_value();
  return !slicings_of_vectors(parts[0], parts[1], parts[2]).empty();
}

Tensor scaled(const std::vector<Tensor>& parts, Slicing slicing, std::vector<double> factors) {
  return computed(parts, parts[0].dtype,
                  [slicing, factors = std::move(factors)](std::uint64_t at, std::span<double> values) {
                    for (double& value : values) value *= factors[slicing.slice_of(at++)];
                  });
}

/// u·Wv. Where u fits two dimensions, it is a singular vector along the one that gives more.
double spectral_norm_of(const std::vector<Tensor>& parts) {
  const std::vector<double> u = all_values(parts[1]);
  const std::vector<double> v = all_values(parts[2]);
  double largest = -HUGE_VAL;
  for (const Slicing& slicing : slicings_of_vectors(parts[0], parts[1], parts[2])) {
    double sigma = 0;
    for_each_value(parts[0], [&](std::uint64_t at, double value) {
      sigma += u[slicing.slice_of(at)] * value * v[slicing.within_slice(at)];
    });
    largest = std::max(sigma, largest);
  }
  return largest;
}

}  // namespace

Tensor Reparametrization::folded() const {
  if (kind == Kind::spectral_norm) return scaled(parts, {}, {1 / spectral_norm_of(parts)});
  if (kind == Kind::pruning) {
    return computed(parts, parts[0].dtype, [mask = parts[1]](std::uint64_t first, std::span<double> values) {
      const NumberReader reader;
      std::ranges::transform(values, reader.read<double>(mask, first, values.size()), values.begin(),
                             std::multiplies());
    });
  }
  const Slicing slicing = *slicing_of_norm(parts[0], parts[1]);
  std::vector<double> squares(slicing.length);
  for_each_value(parts[0],
                 [&](std::uint64_t at, double value) { squares[slicing.slice_of(at)] += value * value; });
  std::vector<double> factors = all_values(parts[1]);
  for (std::size_t index = 0; index < factors.size(); ++index) factors[index] /= std::sqrt(squares[index]);
  return scaled(parts, slicing, std::move(factors));
}

std::optional<Reparametrization> reparametrization_of(const std::string& weight, const TensorLookup& find) {
  std::string nested = weight;
  nested.insert(weight.rfind('.') + 1, "parametrizations.");
  for (const auto& [kind, suffixes] : part_suffixes) {
    Reparametrization found{kind};
    for (const std::string_view suffix : split(suffixes, " ")) {
      found.names.push_back((suffix.starts_with('.') ? nested : weight) + std::string(suffix));
      if (const Tensor* part = find(found.names.back())) found.parts.push_back(*part);
    }
    if (found.parts.size() == found.names.size() && has_fitting_shapes(found)) return found;
  }
  return std::nullopt;
}

std::string weight_of_part(const std::string& name) {
  for (const auto& [kind, suffixes] : part_suffixes) {
    const std::string_view suffix = suffixes.substr(0, suffixes.find(' '));
    if (!name.ends_with(suffix)) continue;
    std::string weight = name.substr(0, name.size() - suffix.size());
    if (!suffix.starts_with('.')) return weight;
    constexpr std::string_view nest = "parametrizations.";
    if (const std::size_t at = weight.rfind(nest); at != weight.npos) return weight.erase(at, nest.size());
  }
  return "";
}

}  // namespace ckpt
