add_executable(ckpt_gui_probe main.cpp)
ckpt_target(ckpt_gui_probe)
target_link_libraries(ckpt_gui_probe PRIVATE ckpt_widgets)
