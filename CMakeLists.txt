cmake_minimum_required(VERSION 3.24)
project(ckpt VERSION 0.1.0 LANGUAGES C CXX)

option(CKPT_BUILD_GUI "Build ckpt-gui (needs Qt 6)" OFF)
option(CKPT_BUILD_TRAINER "Build libtrain and ckpt-train (needs LibTorch 2.10)" OFF)
option(CKPT_BUILD_TESTS "Build the tests (needs GoogleTest)" OFF)
option(CKPT_BUILD_BENCHMARKS "Build the kernel benchmarks (needs Google Benchmark)" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(CkptTargets)

find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_subdirectory(libckpt)
add_subdirectory(converters)
add_subdirectory(cli)

if(CKPT_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(CKPT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(CKPT_BUILD_TRAINER)
  add_subdirectory(libtrain)
  add_subdirectory(cli/train)
  if(CKPT_BUILD_TESTS)
    add_subdirectory(tests/libtrain)
  endif()
endif()
