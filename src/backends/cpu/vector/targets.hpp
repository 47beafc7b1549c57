#pragma once

// Comes before any of Highway's headers. Each target costs build time, and those left out here would add no
// speed. The kernels keep vectors in arrays, which SVE's cannot be.
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1))  // Later targets have lower bits.
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
