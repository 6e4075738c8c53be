find_package(Qt6 REQUIRED COMPONENTS Network Test)

function(ckpt_add_gui_tests target widgets)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h)
  add_executable(${target} ${sources})
  ckpt_target(${target})
  ckpt_unite_by_folder(${target})
  set_target_properties(${target} PROPERTIES AUTOMOC ON)
  target_link_libraries(${target} PRIVATE ${widgets} Qt6::Network Qt6::Svg Qt6::Test)
  # Compiling the tests takes far longer than running them.
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} PRIVATE <QtTest/QTest> <QtWidgets/QComboBox> <QtWidgets/QMainWindow> <filesystem>)
  target_compile_definitions(${target} PRIVATE
    CKPT_PROGRAMS="$<TARGET_FILE_DIR:ckpt_gui>" CKPT_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  add_dependencies(${target} ckpt_cli ckpt_gui)
endfunction()

ckpt_add_gui_tests(gui_tests ckpt_widgets)

# `sanitize_gui` builds the window and its tests again under ASan and UBSan, over the ordinary libraries, and runs them.
ckpt_add_widgets(sanitized_widgets)
target_compile_options(sanitized_widgets PUBLIC
  -O0 -g1 -U_FORTIFY_SOURCE -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(sanitized_widgets PUBLIC -fsanitize=address,undefined)
ckpt_add_gui_tests(sanitized_gui_tests sanitized_widgets)
set_target_properties(sanitized_widgets sanitized_gui_tests PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)

foreach(suite WindowTest ExploreTest CompareTest ExportTest RunsTest LaunchTest)
  add_test(NAME gui.${suite} COMMAND gui_tests ${suite})
  list(APPEND sanitized_runs COMMAND sanitized_gui_tests ${suite})
endforeach()
add_custom_target(sanitize_gui ${sanitized_runs} USES_TERMINAL)
