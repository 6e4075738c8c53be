#pragma once

// Comes before Highway's headers. The kernels keep vectors in arrays, which the scalable instruction sets
// cannot. Each further set would be compiled, and only dot products of bf16 or int8 gain from the finer ones.
#define CKPT_UNUSED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
#ifndef CKPT_DOT_TARGET
#define CKPT_DOT_TARGET 0
#endif
#define HWY_DISABLED_TARGETS (CKPT_UNUSED_TARGETS | ((HWY_AVX3_DL | HWY_AVX3_ZEN4) & ~CKPT_DOT_TARGET))
