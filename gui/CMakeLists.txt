# The window's code as a library. The tests make a second one, with sanitizers.
function(ckpt_add_widgets target)
  set(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/src")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.h")
  add_library(${target} STATIC ${sources})
  ckpt_target(${target})
  ckpt_unite_by_folder(${target})
  set_target_properties(${target} PROPERTIES AUTOMOC ON)
  target_include_directories(${target} PUBLIC "${folder}")
  target_link_libraries(${target} PUBLIC ckpt::converters Qt6::Widgets PRIVATE Qt6::Svg)
  target_precompile_headers(${target} PRIVATE
    <QtWidgets/QApplication> <QtWidgets/QBoxLayout> <QtWidgets/QCheckBox> <QtWidgets/QComboBox> <QtWidgets/QFileDialog>
    <QtWidgets/QHeaderView> <QtWidgets/QLabel> <QtWidgets/QLineEdit> <QtWidgets/QMenu> <QtWidgets/QPushButton>
    <QtGui/QPainter> <QtGui/QtEvents> <filesystem> <map> <set>)
endfunction()

ckpt_add_widgets(ckpt_widgets)

add_executable(ckpt_gui main.cpp)
ckpt_target(ckpt_gui)
set_target_properties(ckpt_gui PROPERTIES OUTPUT_NAME ckpt-gui)
target_compile_definitions(ckpt_gui PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckpt_gui PRIVATE ckpt_widgets)
qt_add_resources(ckpt_gui icon PREFIX / BASE resources FILES resources/ckpt-gui.svg)
