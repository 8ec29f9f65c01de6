# Without libFuzzer the targets are still compiled, so that they are linted and cannot go stale.
add_library(fuzz_targets OBJECT targets.c exercise.c)
target_link_libraries(fuzz_targets PUBLIC tenslate_static)

if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  add_executable(fuzzer EXCLUDE_FROM_ALL)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
