# The Python package, in python/tenslate of the build folder: a stable-ABI extension that holds the
# static library, beside links to the .py files.
if(NOT SKBUILD AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "Python with NumPy")
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The package needs Python 3.11 or later, its headers, and NumPy. "
                      "On Debian or Ubuntu, install the headers with:\n"
                      "  sudo apt-get install python3-dev\n")
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/tenslate)
file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
Python_add_library(tenslate_python MODULE ${extension_sources})
set_target_properties(tenslate_python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(tenslate_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(tenslate_python PRIVATE tenslate_static Python::NumPy)
target_link_options(tenslate_python PRIVATE LINKER:--exclude-libs,ALL -static-libstdc++
                                            -static-libgcc)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenslate tenslate/*.py
     tenslate/*.pyi tenslate/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenslate/${module} ${package}/${module} SYMBOLIC)
endforeach()
if(NOT SKBUILD)
  # As pip does, so that importing takes the time that it takes for users.
  add_custom_command(TARGET tenslate_python POST_BUILD COMMAND Python::Interpreter -m compileall -q
                                                               ${package})
endif()
