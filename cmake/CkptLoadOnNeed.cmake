# Lets `source` of `target` load a shared library at run time, as libckpt/src/support/shared_library.h describes.
# The libraries are listed in the build folder's loaded-on-need.txt, since no linker knows of them.
function(ckpt_load_on_need target source)
  cmake_parse_arguments(PARSE_ARGV 2 "" "" "" "LIBRARY;INCLUDES")
  list(GET _LIBRARY 0 library)
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${library}" OUTPUT_VARIABLE headers ERROR_QUIET)
  if(NOT headers MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "ckpt loads ${library} at run time, so it must be a shared library")
  endif()
  set(soname "${CMAKE_MATCH_1}")
  cmake_path(REPLACE_FILENAME library "${soname}" OUTPUT_VARIABLE path)
  if(NOT EXISTS "${path}")
    file(REAL_PATH "${library}" path)
  endif()
  if(CKPT_WHEEL)
    ckpt_stand_in_for("${path}" soname)
  endif()
  set_source_files_properties("${source}" PROPERTIES
    COMPILE_DEFINITIONS "CKPT_LIBRARY=\"${soname}\",\"${path}\""
    SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(${target} SYSTEM PRIVATE ${_INCLUDES})
  file(APPEND "${PROJECT_BINARY_DIR}/loaded-on-need.txt" "${path}\n")
endfunction()

# auditwheel bundles only what is linked, and renames it. So a wheel loads an empty library that links the real one,
# whose symbols dlsym() finds through it. Its name is ours alone: the process may have another copy of the real one.
function(ckpt_stand_in_for library file_name)
  cmake_path(GET library STEM name)
  string(REGEX REPLACE "^lib" "ckpt_needs_" name "${name}")
  set(${file_name} "lib${name}.so" PARENT_SCOPE)
  if(TARGET ${name})
    return()
  endif()
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_library(${name} MODULE "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed "${library}")
  install(TARGETS ${name} DESTINATION ckpt/lib)
endfunction()

file(WRITE "${PROJECT_BINARY_DIR}/loaded-on-need.txt" "")
