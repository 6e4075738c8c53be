find_package(Libcurl REQUIRED)  # loaded on need
find_package(Deflate REQUIRED)
find_package(HDF5 1.10.3 REQUIRED COMPONENTS C)  # loaded on need
find_package(LibArchive 3.4 REQUIRED)  # loaded on need
find_package(XXHash REQUIRED)
find_package(Zstd REQUIRED)  # loaded on need

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ckpt_converters STATIC ${sources})
add_library(ckpt::converters ALIAS ckpt_converters)
ckpt_target(ckpt_converters)
ckpt_position_independent(ckpt_converters)
ckpt_unite_by_folder(ckpt_converters)
if(CMAKE_CXX_FLAGS_DEBUG MATCHES "--coverage")
  target_compile_definitions(ckpt_converters PRIVATE $<$<CONFIG:Debug>:CKPT_COUNT_LINES>)
endif()
target_include_directories(ckpt_converters PUBLIC include PRIVATE src)
target_link_libraries(ckpt_converters
  PUBLIC ckpt::ckpt
  PRIVATE ckpt::internal ckpt::vocabulary Deflate::Deflate nlohmann_json::nlohmann_json XXHash::XXHash)
ckpt_load_on_need(ckpt_converters src/hdf5/imports.cpp LIBRARY ${HDF5_C_LIBRARIES} INCLUDES ${HDF5_INCLUDE_DIRS})
ckpt_load_on_need(ckpt_converters src/remote/libcurl.cpp LIBRARY ${Libcurl_LIBRARY} INCLUDES ${Libcurl_INCLUDE_DIR})
ckpt_load_on_need(ckpt_converters src/archive/libarchive.cpp LIBRARY ${LibArchive_LIBRARIES} INCLUDES ${LibArchive_INCLUDE_DIRS})
ckpt_load_on_need(ckpt_converters src/coder/zstd_frames.cpp LIBRARY ${Zstd_LIBRARY} INCLUDES ${Zstd_INCLUDE_DIR})
