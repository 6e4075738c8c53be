find_package(GTest REQUIRED)
include(GoogleTest)

function(ckpt_train_tests target library)
  add_executable(${target} ${ARGN})
  ckpt_target(${target})
  ckpt_unite_by_folder(${target})
  target_compile_definitions(${target} PRIVATE CKPT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_compile_options(${target} PRIVATE -O0)  # tests take far longer to optimise than to run
  target_link_libraries(${target} PRIVATE ${library} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

add_executable(batch_probe batch_probe.cpp)
ckpt_target(batch_probe)
target_compile_options(batch_probe PRIVATE -O0)
target_link_libraries(batch_probe PRIVATE train_plain)

# Two programs, because loading LibTorch takes half a second for each test.
ckpt_train_tests(train_plain_tests train_plain batching_test.cpp files_test.cpp options_test.cpp streaming_test.cpp text_test.cpp)
ckpt_train_tests(train_tensor_tests ckpt::train_internal
  device_test.cpp divergence_test.cpp gpu_path_test.cpp gradient_sum_test.cpp library_test.cpp optim_test.cpp
  seeded_main.cpp story_model_test.cpp tensors_test.cpp twins_test.cpp)

foreach(probe IN ITEMS logits_probe operation_probe)
  add_executable(${probe} ${probe}.cpp)
  ckpt_target(${probe})
  target_compile_options(${probe} PRIVATE -O0)
  target_link_libraries(${probe} PRIVATE ckpt::train_internal)
endforeach()
