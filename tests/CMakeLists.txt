find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS libckpt/*_test.cpp converters/*_test.cpp)
add_executable(toolkit_tests ${sources})
ckpt_target(toolkit_tests)
ckpt_unite_by_folder(toolkit_tests)
target_include_directories(toolkit_tests PRIVATE .)
set_source_files_properties(converters/inputs_test.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/converters/src")
target_compile_definitions(toolkit_tests PRIVATE CKPT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_compile_options(toolkit_tests PRIVATE -O0)  # tests take far longer to optimise than to run
target_link_libraries(toolkit_tests PRIVATE ckpt::converters ckpt::internal GTest::gtest_main)
gtest_discover_tests(toolkit_tests DISCOVERY_MODE PRE_TEST)

add_executable(cast_probe support/cast_probe.cpp)
ckpt_target(cast_probe)
target_link_libraries(cast_probe PRIVATE ckpt::internal)

add_library(fault_shim MODULE support/fault_shim.cpp)
ckpt_target(fault_shim)
set_target_properties(fault_shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin" PREFIX "")
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})

# Other builds make programs of these. Here they meet the compiler's warnings and clang-tidy.
find_package(TBB REQUIRED)
add_library(checked_only OBJECT fuzz/libfuzzer.cpp ../samples/library/small.cpp)
ckpt_target(checked_only)
target_link_libraries(checked_only PRIVATE ckpt::converters TBB::tbb)
