cmake_minimum_required(VERSION 3.22)

file(STRINGS include/tenslate/core/base.h version_line REGEX "#define TSLT_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tenslate VERSION ${version} LANGUAGES C CXX)

option(TENSLATE_DEVELOP "Build the tests, examples and benchmarks, with warnings as errors" OFF)
option(TENSLATE_LINUX_CALLS "Use the system calls that only Linux has" ON)
set(TENSLATE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# Fused multiply-adds would make results depend on the CPU.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    -fno-semantic-interposition -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(TENSLATE_DEVELOP)
  add_compile_options(-Werror)
endif()
if(TENSLATE_SANITIZE)
  add_compile_options(-fsanitize=${TENSLATE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENSLATE_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c src/*.cc)
if(TENSLATE_LINUX_CALLS)
  list(FILTER library_sources EXCLUDE REGEX "/src/os/portable\\.c$")
else()
  list(FILTER library_sources EXCLUDE REGEX "/src/os/(linux|cgroup)\\.c$")
endif()
add_library(tenslate_objects OBJECT ${library_sources})
target_include_directories(tenslate_objects PRIVATE include src)
target_compile_options(tenslate_objects PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>)
target_link_libraries(tenslate_objects PRIVATE tenslate_dependencies)
include(cmake/report_page.cmake)
# Without these, GCC does not vectorise a loop that chooses between floats or takes their roots.
file(GLOB_RECURSE value_kernels src/tensor/cast/*.c src/tensor/encodings/*.c src/tensor/values/*.c)
set_source_files_properties(${value_kernels} PROPERTIES COMPILE_OPTIONS
                            "-fno-trapping-math;-fno-math-errno")

add_library(tenslate SHARED $<TARGET_OBJECTS:tenslate_objects>)
add_library(tenslate_static STATIC $<TARGET_OBJECTS:tenslate_objects>)
foreach(library tenslate tenslate_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tenslate)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${tenslate_system_libraries})
endforeach()
set_target_properties(tenslate PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(tenslate PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(tenslate_command ${command_sources})
set_target_properties(tenslate_command PROPERTIES OUTPUT_NAME tenslate)
target_link_libraries(tenslate_command PRIVATE tenslate_static)
# Loading libstdc++ would double the time of a short command.
target_link_options(tenslate_command PRIVATE -static-libstdc++ -static-libgcc)

if(SKBUILD OR (TENSLATE_DEVELOP AND NOT TENSLATE_SANITIZE AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()
include(cmake/install.cmake)
if(TENSLATE_DEVELOP)
  enable_testing()
  add_library(tenslate::tenslate ALIAS tenslate)
  add_subdirectory(examples)
  add_subdirectory(tests/c)
  add_subdirectory(fuzz)
  add_subdirectory(tests/faults)
  add_subdirectory(bench/native)
endif()
