# What `cmake --install` puts in place, and what pip does.
include(CMakePackageConfigHelpers)

# The man page and the completions are printed from the command's own tables.
file(GLOB manual_sources CONFIGURE_DEPENDS cli/*.c cli/manual/*.c)
list(REMOVE_ITEM manual_sources ${PROJECT_SOURCE_DIR}/cli/main.c)
add_executable(print_manual ${manual_sources})
target_link_libraries(print_manual PRIVATE tenslate_static)
add_custom_command(OUTPUT tenslate.1 tenslate.bash tenslate.fish _tenslate COMMAND print_manual
                   DEPENDS print_manual)
add_custom_target(tenslate_manual ALL DEPENDS tenslate.1)

function(install_manual share)
  set(from ${PROJECT_BINARY_DIR})
  install(FILES ${from}/tenslate.1 DESTINATION ${share}/man/man1)
  install(FILES ${from}/tenslate.bash DESTINATION ${share}/bash-completion/completions
          RENAME tenslate)
  install(FILES ${from}/tenslate.fish DESTINATION ${share}/fish/vendor_completions.d)
  install(FILES ${from}/_tenslate DESTINATION ${share}/zsh/site-functions)
endfunction()

if(SKBUILD)
  install(TARGETS tenslate_python DESTINATION tenslate)
  install(TARGETS tenslate_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install_manual(${SKBUILD_DATA_DIR}/share)
  return()
endif()

# A project in plain C does not link the C++ runtime by itself.
target_link_libraries(tenslate_static INTERFACE $<INSTALL_INTERFACE:stdc++>)
install(TARGETS tenslate_command)
install(TARGETS tenslate tenslate_static EXPORT tenslate)
install(DIRECTORY include/tenslate TYPE INCLUDE)
install_manual(${CMAKE_INSTALL_DATAROOTDIR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenslate)
install(EXPORT tenslate FILE tenslate-config.cmake NAMESPACE tenslate::
        DESTINATION ${package_folder})
write_basic_package_version_file(tenslate-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tenslate-config-version.cmake DESTINATION ${package_folder})

# The paths in the pkg-config file are relative to it, so that it works under any --prefix.
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM tenslate_system_libraries REPLACE "^.*/lib([^/.]+)\\.[^/]+$" "\\1"
     OUTPUT_VARIABLE private_libraries)
list(TRANSFORM private_libraries PREPEND -l)
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/tenslate.pc.in tenslate.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenslate.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
