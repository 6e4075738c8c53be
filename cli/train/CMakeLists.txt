add_executable(ckpt_train main.cpp)
ckpt_target(ckpt_train)
set_target_properties(ckpt_train PROPERTIES OUTPUT_NAME ckpt-train)
target_link_libraries(ckpt_train PRIVATE ckpt::train fmt::fmt)
