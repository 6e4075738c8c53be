find_package(CLI11 2.1 REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS toolkit/*.cpp)
add_executable(ckpt_cli ${sources})
ckpt_target(ckpt_cli)
ckpt_unite_by_folder(ckpt_cli)
set_target_properties(ckpt_cli PROPERTIES OUTPUT_NAME ckpt)
target_compile_definitions(ckpt_cli PRIVATE CKPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ckpt_cli PRIVATE
  ckpt::converters CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
