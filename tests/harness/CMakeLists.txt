find_package(Highway REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernel_harness ${sources})
ckpt_target(kernel_harness)
ckpt_unite_by_folder(kernel_harness)
target_compile_options(kernel_harness PRIVATE -O1)
target_link_libraries(kernel_harness PRIVATE Highway::Highway train_gpu train_kernels)
# To run on another machine it needs only libhwy beside it.
target_link_options(kernel_harness PRIVATE -static-libgcc -static-libstdc++)
set_property(TARGET kernel_harness APPEND PROPERTY BUILD_RPATH "$ORIGIN")
add_test(NAME kernel_harness COMMAND kernel_harness)
