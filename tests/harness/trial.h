#pragma once

#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "array.h"

namespace ckpt::harness {

/// One operation on one target: it hands out arrays, runs kernels, and keeps the score.
class Trial {
 public:
  explicit Trial(DType dtype = DType::fp32, bool on_gpu = false) : dtype_(dtype), on_gpu_(on_gpu) {}

  /// Names the shape or the settings of the checks that follow. It ends the life of all Reals.
  void start(std::string setting);

  /// Evenly between -bound and bound, and the same on every machine.
  Doubles draw(std::size_t count, double bound = 1);
  /// Of the trial's type, unless another is given.
  Array array(const Doubles& values, std::optional<DType> dtype = {});
  Array random(std::size_t count, double bound = 1) { return array(draw(count, bound)); }
  /// Full of NaN, so that an element that is never written shows.
  Array blank(std::size_t count, std::optional<DType> dtype = {}) {
    return array(Doubles(count, NAN), dtype);
  }
  std::shared_ptr<std::int64_t[]> integers(std::span<const std::int64_t> values) const;

  void run(const gpu::Kernel& kernel) const;

  /// Each element may be off by the rounding to its type, and by `slack` times the sum of its own size and
  /// the array's root mean square. The default allows for arithmetic in fp32.
  void expect(std::string_view what, const Array& found, const Doubles& expected, double slack = 1e-5);
  void expect(std::string_view what, bool holds);

  /// Empty if all went well.
  const std::vector<std::string>& finish();
  int checks() const { return checks_; }
  /// The largest error, as a share of what was allowed.
  double worst() const { return worst_; }

 private:
  void check_guards();

  DType dtype_;
  bool on_gpu_;
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
  std::string setting_;
  std::vector<Array> arrays_;
  std::vector<std::string> failures_;
  int checks_ = 0;
  double worst_ = 0;
};

/// The CPU's kernels run on each instruction set, and the CUDA kernels in each type.
enum class Family { cpu, cuda };

/// Defining one of these adds it to the harness.
struct Operation {
  Operation(Family its_family, std::string its_name, void (*its_check)(Trial&))
      : family(its_family), name(std::move(its_name)), check(its_check) {
    all().push_back(this);
  }

  static std::vector<const Operation*>& all() {
    static std::vector<const Operation*> operations;
    return operations;
  }

  Family family;
  std::string name;
  void (*check)(Trial&);
};

}  // namespace ckpt::harness
