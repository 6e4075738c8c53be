find_package(Qt6 REQUIRED COMPONENTS Test)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
add_executable(gui_tests ${sources})
ckpt_target(gui_tests)
ckpt_unite_by_folder(gui_tests)
set_target_properties(gui_tests PROPERTIES AUTOMOC ON)
target_link_libraries(gui_tests PRIVATE ckpt_widgets Qt6::Svg Qt6::Test)
# Compiling the tests takes far longer than running them.
target_compile_options(gui_tests PRIVATE -O0)
target_precompile_headers(gui_tests PRIVATE <QtTest/QTest> <QtWidgets/QComboBox> <QtWidgets/QMainWindow> <filesystem>)
target_compile_definitions(gui_tests PRIVATE
  CKPT_PROGRAMS="$<TARGET_FILE_DIR:ckpt_gui>" CKPT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_dependencies(gui_tests ckpt_cli ckpt_gui)

foreach(suite WindowTest ExploreTest CompareTest ExportTest RunsTest LaunchTest)
  add_test(NAME gui.${suite} COMMAND gui_tests ${suite})
endforeach()
