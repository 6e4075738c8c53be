# The language level and warnings of every target of this project.
function(ckpt_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wnon-virtual-dtor
    -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_SCAN_FOR_MODULES OFF
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

# Lets a shared library, such as Python's module, link this static one. Its calls are still inlined.
function(ckpt_position_independent target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endfunction()

# Under CKPT_UNITY_BUILD, compiles the sources of each folder as one file.
function(ckpt_unite_by_folder target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${CKPT_UNITY_BUILD} UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    # A file of Highway's kernels includes itself, once for each instruction set.
    file(STRINGS "${source}" is_kernel REGEX "hwy/foreach_target" LIMIT_COUNT 1)
    if(is_kernel)
      set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS ${CKPT_KERNEL_FLAGS})
    else()
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "in_${folder}")
    endif()
  endforeach()
endfunction()
