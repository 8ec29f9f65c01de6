# Programs that tests/python/test_sweeps.py and test_failures.py drive.
add_executable(sweep sweep.c ${PROJECT_SOURCE_DIR}/fuzz/exercise.c ${PROJECT_SOURCE_DIR}/fuzz/targets.c)
target_include_directories(sweep PRIVATE ${PROJECT_SOURCE_DIR}/fuzz)
target_link_libraries(sweep PRIVATE tenslate_static)
foreach(function malloc calloc realloc posix_memalign free)
  target_link_options(sweep PRIVATE LINKER:--wrap=${function})
endforeach()

add_library(system_faults MODULE system_faults.c)
target_compile_options(system_faults PRIVATE -U_FORTIFY_SOURCE)
