if(CKPT_PYTHON)
  set(Python_EXECUTABLE "${CKPT_PYTHON}")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# The build folder gets the whole package, so that python/ there can go on PYTHONPATH.
set(package "${CMAKE_CURRENT_BINARY_DIR}/ckpt")
file(MAKE_DIRECTORY "${package}")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${package}/bin" SYMBOLIC)
file(GLOB names CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  _ckpt_command.py ckpt/*.py* ckpt/py.typed)
foreach(name IN LISTS names)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${name}" "${CMAKE_CURRENT_BINARY_DIR}/${name}" SYMBOLIC)
endforeach()

add_custom_command(OUTPUT "${package}/_commands.py"
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/write_commands.py" $<TARGET_FILE:ckpt_cli>
          "${package}/_commands.py"
  DEPENDS write_commands.py ckpt_cli)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(ckpt_python STABLE_ABI NB_SUPPRESS_WARNINGS PROTECT_STACK NOMINSIZE NB_DOMAIN ckpt
  ${sources} "${package}/_commands.py")
ckpt_target(ckpt_python)
ckpt_unite_by_folder(ckpt_python)
set_target_properties(ckpt_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")
target_compile_definitions(ckpt_python PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckpt_python PRIVATE ckpt::converters ckpt::internal)
target_link_options(ckpt_python PRIVATE LINKER:--exclude-libs,ALL)

if(CKPT_WHEEL)
  set_target_properties(ckpt_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  set_target_properties(ckpt_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS ckpt_python DESTINATION ckpt)
  install(TARGETS ckpt_cli DESTINATION ckpt/bin)
  install(FILES "${package}/_commands.py" DESTINATION ckpt)
  install(FILES _ckpt_command.py DESTINATION .)
  # It is compiled into the module.
  install(FILES "${NB_DIR}/../nanobind-${nanobind_VERSION}.dist-info/licenses/LICENSE"
    DESTINATION "${SKBUILD_METADATA_DIR}/licenses" RENAME nanobind)
endif()
