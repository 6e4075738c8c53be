find_package(Deflate REQUIRED)
find_package(Highway REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)  # loaded on need
find_package(PCRE2_8 REQUIRED)  # loaded on need
find_package(TBB REQUIRED)
find_path(UTF8CPP_INCLUDE_DIR utf8.h REQUIRED)
find_package(XXHash REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ckpt STATIC ${sources})
add_library(ckpt::ckpt ALIAS ckpt)
ckpt_target(ckpt)
ckpt_position_independent(ckpt)
ckpt_unite_by_folder(ckpt)
# Fused products would make the quantized bytes depend on the CPU.
set_property(SOURCE src/ggml/grids.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
target_include_directories(ckpt PUBLIC include PRIVATE src)
target_include_directories(ckpt SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})
target_link_libraries(ckpt PRIVATE
  Deflate::Deflate fmt::fmt Highway::Highway nlohmann_json::nlohmann_json TBB::tbb XXHash::XXHash ZLIB::ZLIB
  ${CMAKE_DL_LIBS})
ckpt_load_on_need(ckpt src/support/libcrypto.cpp LIBRARY ${OPENSSL_CRYPTO_LIBRARY} INCLUDES ${OPENSSL_INCLUDE_DIR})
ckpt_load_on_need(ckpt src/surgery/substitution.cpp LIBRARY ${PCRE2_8_LIBRARY} INCLUDES ${PCRE2_8_INCLUDE_DIR})

# The headers under src/, for this project's other libraries and tests. They are no stable interface.
add_library(ckpt_internal INTERFACE)
add_library(ckpt::internal ALIAS ckpt_internal)
target_include_directories(ckpt_internal INTERFACE src)
target_link_libraries(ckpt_internal INTERFACE ckpt Deflate::Deflate fmt::fmt Highway::Highway ZLIB::ZLIB)
