#pragma once

// Comes before Highway's headers. These kernels gain nothing from the finer instruction sets, each of which
// would be compiled, and they keep vectors in arrays, which the scalable ones cannot.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
