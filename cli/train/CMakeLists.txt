add_executable(ckpt_train main.cpp process.cpp)
ckpt_target(ckpt_train)
set_target_properties(ckpt_train PROPERTIES OUTPUT_NAME ckpt-train)
target_compile_definitions(ckpt_train PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckpt_train PRIVATE ckpt::ckpt ckpt::train fmt::fmt)

# fairseq's names for the commands, in a folder of their own, since they would clash with fairseq itself.
set(to_programs ../../../bin)
foreach(command IN ITEMS eval-lm generate hydra-train interactive preprocess score train validate)
  configure_file(fairseq.in "${PROJECT_BINARY_DIR}/libexec/ckpt/fairseq/fairseq-${command}" @ONLY)
endforeach()
if(CKPT_INSTALL)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/libexec" DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT trainer)
endif()
