#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

namespace ckpt::harness {

/// A double that remembers how it was computed. A twin is therefore only the formula of a forward pass, and
/// its gradients owe nothing to the kernel's calculus.
class Real {
 public:
  Real(double value = 0) : Real(value, {}, {}) {}

  double value() const { return value_; }
  /// From the last differentiate().
  double gradient() const { return tape[place_].gradient; }
  /// A function of this number, given by its value and its slope here.
  Real mapped(double value, double slope) const { return {value, {place_, slope}, {}}; }

  friend Real operator+(Real a, Real b) { return {a.value_ + b.value_, {a.place_, 1}, {b.place_, 1}}; }
  friend Real operator-(Real a, Real b) { return {a.value_ - b.value_, {a.place_, 1}, {b.place_, -1}}; }
  friend Real operator*(Real a, Real b) {
    return {a.value_ * b.value_, {a.place_, b.value_}, {b.place_, a.value_}};
  }
  friend Real operator/(Real a, Real b) { return a * b.mapped(1 / b.value_, -1 / (b.value_ * b.value_)); }
  Real& operator+=(Real other) { return *this = *this + other; }

  /// Gives every number its gradient, from those of the `outputs`.
  static void differentiate(std::span<const Real> outputs, std::span<const double> gradients) {
    for (Step& step : tape) step.gradient = 0;
    for (std::size_t index = 0; index < outputs.size(); ++index)
      tape[outputs[index].place_].gradient += gradients[index];
    for (std::size_t place = tape.size(); place-- > 0;)
      for (const Operand& operand : tape[place].operands)
        if (operand.slope != 0) tape[operand.place].gradient += operand.slope * tape[place].gradient;
  }

  /// Ends the life of all numbers.
  static void forget_all() { tape.clear(); }

 private:
  struct Operand {
    std::size_t place;
    double slope;
  };

  struct Step {
    Operand operands[2];
    double gradient;
  };

  Real(double value, Operand left, Operand right) : value_(value), place_(tape.size()) {
    tape.push_back({{left, right}, 0});
  }

  static inline std::vector<Step> tape;
  double value_;
  std::size_t place_;
};

using Reals = std::vector<Real>;
using Doubles = std::vector<double>;

inline Real exp(Real x) { return x.mapped(std::exp(x.value()), std::exp(x.value())); }
inline Real log(Real x) { return x.mapped(std::log(x.value()), 1 / x.value()); }
inline Real sqrt(Real x) { return x.mapped(std::sqrt(x.value()), 0.5 / std::sqrt(x.value())); }
inline Real erf(Real x) {
  return x.mapped(std::erf(x.value()), M_2_SQRTPI * std::exp(-x.value() * x.value()));
}

inline Doubles values_of(const Reals& numbers) {
  Doubles values;
  for (const Real& number : numbers) values.push_back(number.value());
  return values;
}

inline Doubles gradients_of(const Reals& numbers) {
  Doubles gradients;
  for (const Real& number : numbers) gradients.push_back(number.gradient());
  return gradients;
}

}  // namespace ckpt::harness
