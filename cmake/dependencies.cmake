# Finds the system libraries, or fails with the line that installs the missing ones.
add_library(tenslate_dependencies INTERFACE)
set(tenslate_system_libraries m pthread ${CMAKE_DL_LIBS})
set(missing_packages "")

# The library's name is empty for one that is all headers. Further names are tried first.
macro(require package header library)
  find_path(${package}_include ${header})
  set(found ${${package}_include})
  if(found AND NOT "${library}" STREQUAL "")
    find_library(${package}_library NAMES ${ARGN} ${library})
    set(found ${${package}_library})
    list(APPEND tenslate_system_libraries ${found})
  endif()
  if(found)
    target_include_directories(tenslate_dependencies SYSTEM INTERFACE ${${package}_include})
  else()
    string(APPEND missing_packages " ${package}")
  endif()
endmacro()

require(libcurl4-openssl-dev curl/curl.h "") # loaded at first use, not linked
require(libfast-float-dev fast_float/fast_float.h "")
require(libisal-dev isa-l/igzip_lib.h isal)
require(libjansson-dev jansson.h jansson)
require(liblz4-dev lz4frame.h lz4)
# The shared one would load libstdc++, which doubles the time of a short command.
require(libsnappy-dev snappy-c.h snappy libsnappy.a)
# Only its two hashes are taken. Loading the shared one would double that time too.
require(libssl-dev openssl/sha.h crypto libcrypto.a)
require(libxxhash-dev xxhash.h "")
require(libzstd-dev zstd.h zstd)
require(zlib1g-dev zlib.h z)

if(missing_packages)
  message(FATAL_ERROR "Libraries are missing. On Debian or Ubuntu, install them with:\n"
                      "  sudo apt-get install${missing_packages}\n")
endif()
