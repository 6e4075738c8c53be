find_package(Highway REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(Torch 2.10 REQUIRED)
find_package(yaml-cpp REQUIRED)

# Options, text, data, tasks and reports. None of it can include LibTorch, which keeps it quick to build.
file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS
  src/data/*.cpp src/host/*.cpp src/options/*.cpp src/preprocess/*.cpp src/report/*.cpp src/tasks/*.cpp
  src/text/*.cpp)
add_library(train_plain STATIC ${plain_sources})
ckpt_target(train_plain)
ckpt_unite_by_folder(train_plain)
target_include_directories(train_plain PUBLIC include src)
target_link_libraries(train_plain
  PUBLIC ckpt::internal ckpt::tokenizers fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json TBB::tbb yaml-cpp::yaml-cpp)

# The kernels need no LibTorch either, so neither does their harness.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
add_library(train_kernels STATIC ${kernel_sources})
ckpt_target(train_kernels)
ckpt_unite_by_folder(train_kernels)
target_include_directories(train_kernels PUBLIC src)
target_link_libraries(train_kernels PRIVATE Highway::Highway)
add_subdirectory(src/gpu)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/libtrain/src/(gpu|kernels)/[^/]*$")
list(REMOVE_ITEM sources ${plain_sources} "${CMAKE_CURRENT_SOURCE_DIR}/src/distributed/nccl_group.cpp")
add_library(train STATIC ${sources})
add_library(ckpt::train ALIAS train)
ckpt_target(train)
ckpt_unite_by_folder(train)
target_include_directories(train PUBLIC include)
target_link_libraries(train PRIVATE ckpt::converters Highway::Highway TBB::tbb torch train_gpu train_kernels train_plain)
target_precompile_headers(train PRIVATE <ATen/TensorOperators.h> <ATen/core/Tensor.h> <filesystem> <fmt/format.h>)
# at::parallel_for is a template that runs on one thread unless its caller is compiled for OpenMP.
set_source_files_properties(src/nn/parallel.cpp PROPERTIES COMPILE_OPTIONS "${OpenMP_CXX_FLAGS}" SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(train PRIVATE ${OpenMP_CXX_LIBRARIES})

# The only files that know MPI, and the only one but the kernels that needs CUDA's headers: all else reaches a GPU through
# LibTorch, at run time.
target_link_libraries(train PRIVATE $<LINK_ONLY:MPI::MPI_CXX>)
set_source_files_properties(src/distributed/mpi_group.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${MPI_CXX_INCLUDE_DIRS}")
set_source_files_properties(src/distributed/launch.cpp PROPERTIES
  COMPILE_DEFINITIONS "CKPT_MPIEXEC=\"${MPIEXEC_EXECUTABLE}\";CKPT_HAS_NCCL=$<TARGET_EXISTS:torch_cuda>")
if(TARGET torch_cuda)
  add_library(train_nccl OBJECT src/distributed/nccl_group.cpp)
  ckpt_target(train_nccl)
  target_compile_definitions(train_nccl PRIVATE USE_C10D_NCCL)
  target_include_directories(train_nccl PRIVATE include src "${PROJECT_SOURCE_DIR}/libckpt/include")
  target_link_libraries(train_nccl PRIVATE fmt::fmt torch)
  target_link_libraries(train PRIVATE train_nccl)
endif()

# The headers under src/, for the tests. They are no stable interface.
add_library(train_internal INTERFACE)
add_library(ckpt::train_internal ALIAS train_internal)
target_link_libraries(train_internal INTERFACE torch train train_plain)
