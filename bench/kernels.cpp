// The inner loops on each instruction set, over one block that stays in the cache.

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include <functional>
#include <random>
#include <vector>

#include "kernels/numbers.h"
#include "kernels/simd.h"

int main(int argc, char** argv) {
  using namespace ckpt;
  constexpr std::size_t count = block_elements;
  std::vector<float> a(count);
  std::vector<float> b(count);
  std::vector<std::uint16_t> halves(count);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run times the same values
  for (float& value : a) value = std::normal_distribution<float>(0, 0.05F)(random);

  const std::vector<std::pair<std::string, std::function<void()>>> kernels = {
      {"narrow_to_half", [&] { simd::narrow_to_half(a.data(), halves.data(), count); }},
      {"widen_half", [&] { simd::widen_half(halves.data(), b.data(), count); }},
      {"survey_half", [&] { benchmark::DoNotOptimize(simd::survey_half(a.data(), count)); }},
      {"products", [&] { benchmark::DoNotOptimize(simd::products(a.data(), b.data(), count)); }},
      {"moments", [&] { benchmark::DoNotOptimize(simd::moments(a.data(), count)); }},
  };
  for (const auto& [name, kernel] : kernels) {
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      benchmark::RegisterBenchmark(
          name + '/' + hwy::TargetName(target), [&, target](benchmark::State& state) {
            hwy::SetSupportedTargetsForTest(target);
            while (state.KeepRunning()) kernel();
            state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(count));
          });
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
