find_package(PCRE2 10.40 CONFIG REQUIRED COMPONENTS 8BIT)
find_package(sentencepiece REQUIRED)
find_package(TBB REQUIRED)

# What runs a tokenizer on text.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ckpt_tokenizers STATIC ${sources})
add_library(ckpt::tokenizers ALIAS ckpt_tokenizers)
ckpt_target(ckpt_tokenizers)
ckpt_unite_by_folder(ckpt_tokenizers)
target_include_directories(ckpt_tokenizers PRIVATE ..)
target_compile_definitions(ckpt_tokenizers PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
target_link_libraries(ckpt_tokenizers
  PUBLIC ckpt::vocabulary
  PRIVATE ckpt::internal PCRE2::8BIT sentencepiece sentencepiece_train TBB::tbb)
