# The components: toolkit, gui and trainer are the programs, and development is for find_package(ckpt).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/ckpt")

# An installed program uses the libraries that it was built with, wherever those are.
function(ckpt_install_program target component)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${CMAKE_BUILD_RPATH}")
  install(TARGETS ${target} COMPONENT ${component})
endfunction()

# Only include/ is installed, so the folders of the source tree stay out of what is exported.
function(ckpt_install_libraries export)
  foreach(target IN LISTS ARGN)
    get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
    list(TRANSFORM folders REPLACE ".+" "$<BUILD_INTERFACE:\\0>")
    string(REGEX REPLACE "^ckpt_" "" name ${target})
    set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${folders}" EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${export} COMPONENT development
    ARCHIVE DESTINATION "${CMAKE_INSTALL_LIBDIR}/ckpt" COMPONENT development
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/ckpt-${PROJECT_VERSION_MAJOR}")
  install(EXPORT ${export} NAMESPACE ckpt:: DESTINATION "${package_folder}" COMPONENT development)
endfunction()

# Under a folder of their own, since `converters/` and `train/` are names that others may want too.
function(ckpt_install_headers)
  install(DIRECTORY ${ARGN} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/ckpt-${PROJECT_VERSION_MAJOR}"
    COMPONENT development)
endfunction()

# The find_package() lines of these folders, as the package's config must repeat them.
function(ckpt_dependencies_of result)
  foreach(folder IN LISTS ARGN)
    file(STRINGS "${folder}/CMakeLists.txt" lines REGEX "^find_package\\(")
    list(APPEND all ${lines})
  endforeach()
  list(REMOVE_DUPLICATES all)
  list(FILTER all EXCLUDE REGEX "# loaded on need$")
  list(TRANSFORM all REPLACE "^find_package(.*) REQUIRED" "find_dependency\\1")
  list(JOIN all "\n" ${result})
  set(${result} "${${result}}" PARENT_SCOPE)
endfunction()

ckpt_install_program(ckpt_cli toolkit)
add_subdirectory(cli/manual)
install(FILES LICENSE README.md TYPE DOC COMPONENT toolkit)
install(DIRECTORY docs samples TYPE DOC USE_SOURCE_PERMISSIONS COMPONENT toolkit)
ckpt_install_libraries(toolkit-targets ckpt ckpt_internal ckpt_vocabulary ckpt_converters)
ckpt_install_headers(libckpt/include/ converters/include/)

if(CKPT_BUILD_GUI)
  ckpt_install_program(ckpt_gui gui)
  install(FILES gui/resources/ckpt-gui.desktop DESTINATION "${CMAKE_INSTALL_DATADIR}/applications" COMPONENT gui)
  install(FILES gui/resources/ckpt-gui.svg DESTINATION "${CMAKE_INSTALL_DATADIR}/icons/hicolor/scalable/apps"
    COMPONENT gui)
endif()

if(CKPT_BUILD_TRAINER)
  ckpt_install_program(ckpt_train trainer)
  set(train_libraries ckpt_tokenizers train train_gpu train_kernels train_plain)
  if(TARGET train_nccl)
    list(APPEND train_libraries train_cuda train_nccl)
  endif()
  ckpt_install_libraries(train-targets ${train_libraries})
  ckpt_install_headers(libtrain/include/)
endif()

ckpt_dependencies_of(toolkit_dependencies . libckpt tokenizers converters)
ckpt_dependencies_of(train_dependencies tokenizers/src/tokenizer libtrain)
configure_package_config_file(cmake/ckpt-config.cmake.in ckpt-config.cmake INSTALL_DESTINATION "${package_folder}")
write_basic_package_version_file(ckpt-config-version.cmake COMPATIBILITY SameMinorVersion)
file(GLOB find_modules cmake/Find*.cmake)
install(FILES "${PROJECT_BINARY_DIR}/ckpt-config.cmake" "${PROJECT_BINARY_DIR}/ckpt-config-version.cmake"
              cmake/CkptFindLibrary.cmake ${find_modules}
        DESTINATION "${package_folder}" COMPONENT development)
