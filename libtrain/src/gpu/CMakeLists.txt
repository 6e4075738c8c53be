# The CUDA kernels, without LibTorch. Every build has their host form.
add_library(train_gpu STATIC emulate.cpp)
ckpt_target(train_gpu)
target_include_directories(train_gpu PUBLIC ..)

if(TARGET torch_cuda)
  set(CMAKE_CUDA_FLAGS "")  # LibTorch's flags name architectures, and forbid conversions of half precision
  add_library(train_cuda STATIC launch.cu)
  set_target_properties(train_cuda PROPERTIES
    CUDA_ARCHITECTURES "80-real;90" CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)
  target_include_directories(train_cuda PRIVATE ..)
  target_compile_options(train_cuda PRIVATE --expt-relaxed-constexpr)  # to share DropoutMask with the CPU
  target_link_libraries(train_cuda PUBLIC CUDA::cudart_static)
  target_compile_definitions(train_gpu PUBLIC CKPT_HAS_CUDA)
  target_link_libraries(train_gpu PUBLIC train_cuda)
endif()
