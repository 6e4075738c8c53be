#include <tbb/global_control.h>

#include <cstdint>
#include <cstdlib>

#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const tbb::global_control one_thread(tbb::global_control::max_allowed_parallelism, 1);
  static const char* const name = std::getenv("CKPT_FUZZ_TARGET");
  static const ckpt::fuzz::Target target = ckpt::fuzz::target_named(name ? name : "");
  ckpt::fuzz::run(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
