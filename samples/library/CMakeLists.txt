cmake_minimum_required(VERSION 3.24)
project(small CXX)

# An installed ckpt if there is one, or else the repository at CKPT_URL.
include(FetchContent)
FetchContent_Declare(ckpt GIT_REPOSITORY "${CKPT_URL}" GIT_TAG HEAD FIND_PACKAGE_ARGS COMPONENTS converters)
FetchContent_MakeAvailable(ckpt)

add_executable(small small.cpp)
target_link_libraries(small PRIVATE ckpt::converters)
