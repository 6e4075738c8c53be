#include <ATen/Context.h>
#include <gtest/gtest.h>

/// LibTorch would seed itself at random, and a failure could then not be repeated.
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  at::manual_seed(0);
  return RUN_ALL_TESTS();
}
