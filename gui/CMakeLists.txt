file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp src/*.h)
add_library(ckpt_widgets STATIC ${sources})
ckpt_target(ckpt_widgets)
ckpt_unite_by_folder(ckpt_widgets)
set_target_properties(ckpt_widgets PROPERTIES AUTOMOC ON)
target_include_directories(ckpt_widgets PUBLIC src)
target_link_libraries(ckpt_widgets PUBLIC ckpt::converters Qt6::Widgets PRIVATE Qt6::Svg)
target_precompile_headers(ckpt_widgets PRIVATE
  <QtWidgets/QApplication> <QtWidgets/QBoxLayout> <QtWidgets/QCheckBox> <QtWidgets/QComboBox> <QtWidgets/QFileDialog>
  <QtWidgets/QHeaderView> <QtWidgets/QLabel> <QtWidgets/QLineEdit> <QtWidgets/QMenu> <QtWidgets/QPushButton>
  <QtGui/QPainter> <QtGui/QtEvents> <filesystem> <map> <set>)

add_executable(ckpt_gui main.cpp)
ckpt_target(ckpt_gui)
set_target_properties(ckpt_gui PROPERTIES OUTPUT_NAME ckpt-gui)
target_compile_definitions(ckpt_gui PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckpt_gui PRIVATE ckpt_widgets)
qt_add_resources(ckpt_gui icon PREFIX / BASE resources FILES resources/ckpt-gui.svg)
