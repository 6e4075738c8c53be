add_library(fuzz_targets STATIC checkpoint_targets.cpp exercise.cpp pack_targets.cpp remote_targets.cpp targets.cpp training_targets.cpp)
ckpt_target(fuzz_targets)
ckpt_unite_by_folder(fuzz_targets)
target_include_directories(fuzz_targets PRIVATE "${PROJECT_SOURCE_DIR}/converters/src")
target_link_libraries(fuzz_targets PUBLIC ckpt::converters ckpt::internal ckpt::vocabulary)

if(TARGET train_plain)
  target_link_libraries(fuzz_targets PRIVATE train_plain)
else()
  # The trainer's parsers need none of its libraries, so the instrumented builds take just these files.
  set(parsers data/dictionary.cpp data/labels.cpp data/token_file.cpp options/command_line.cpp
              options/expression.cpp options/option_group.cpp options/options.cpp host/host.cpp
              host/messages.cpp text/json_lines.cpp text/table_file.cpp text/table_head.cpp)
  list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/libtrain/src/")
  target_sources(fuzz_targets PRIVATE ${parsers})
  target_include_directories(fuzz_targets PRIVATE "${PROJECT_SOURCE_DIR}/libtrain/include" "${PROJECT_SOURCE_DIR}/libtrain/src")
  target_link_libraries(fuzz_targets PRIVATE nlohmann_json::nlohmann_json)
endif()

if(CKPT_BUILD_FUZZER)
  find_package(TBB REQUIRED)
  add_executable(fuzzer libfuzzer.cpp)
  ckpt_target(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets TBB::tbb)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  return()
endif()

add_executable(fuzz_replay replay.cpp)
ckpt_target(fuzz_replay)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)
target_compile_options(fuzz_targets PRIVATE -O0)  # they take far longer to optimise than to run

file(GLOB archives CONFIGURE_DEPENDS corpus/*.tar.xz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archives})
foreach(archive IN LISTS archives)
  get_filename_component(name "${archive}" NAME_WE)
  set(inputs "${CMAKE_CURRENT_BINARY_DIR}/corpus/${name}")
  file(REMOVE_RECURSE "${inputs}")
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${inputs}")
  file(GLOB findings LIST_DIRECTORIES true CONFIGURE_DEPENDS "findings/${name}")
  add_test(NAME FuzzReplay.${name} COMMAND fuzz_replay ${name} "${inputs}" ${findings})
endforeach()
