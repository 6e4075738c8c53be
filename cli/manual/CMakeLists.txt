add_executable(write_manual completion.cpp main.cpp man_page.cpp)
ckpt_target(write_manual)
ckpt_unite_by_folder(write_manual)
set_target_properties(write_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(write_manual PRIVATE -O0)  # it runs once
target_compile_definitions(write_manual PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(write_manual PRIVATE ckpt::internal)

install(CODE "
  file(REMOVE_RECURSE [[${CMAKE_CURRENT_BINARY_DIR}/share]])
  execute_process(COMMAND [[$<TARGET_FILE:write_manual>]] [[$<TARGET_FILE:ckpt_cli>]]
                          [[${CMAKE_CURRENT_BINARY_DIR}/share]] COMMAND_ERROR_IS_FATAL ANY)" COMPONENT toolkit)
install(DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/share/" TYPE DATA COMPONENT toolkit)
