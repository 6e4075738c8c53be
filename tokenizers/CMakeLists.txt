find_package(OpenSSL REQUIRED COMPONENTS Crypto)  # loaded on need

# What a tokenizer is, and its files. The toolkit links this, so it must need no library that is slow to load.
file(GLOB sources CONFIGURE_DEPENDS src/vocabulary/*.cpp src/gguf/*.cpp)
add_library(ckpt_vocabulary STATIC ${sources})
add_library(ckpt::vocabulary ALIAS ckpt_vocabulary)
ckpt_target(ckpt_vocabulary)
ckpt_position_independent(ckpt_vocabulary)
ckpt_unite_by_folder(ckpt_vocabulary)
target_include_directories(ckpt_vocabulary PUBLIC include PRIVATE src)
target_link_libraries(ckpt_vocabulary
  PUBLIC ckpt::ckpt
  PRIVATE ckpt::internal nlohmann_json::nlohmann_json)
target_include_directories(ckpt_vocabulary SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})

if(CKPT_BUILD_TRAINER)
  add_subdirectory(src/tokenizer)
endif()
