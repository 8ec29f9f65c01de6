# Builds each C example. On its own, this is a project that uses an installed tenslate:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(tenslate_examples C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(tenslate REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tenslate::tenslate)
endforeach()
