find_package(benchmark REQUIRED)

add_executable(kernel_bench kernels.cpp)
ckpt_target(kernel_bench)
target_link_libraries(kernel_bench PRIVATE ckpt::internal benchmark::benchmark)
