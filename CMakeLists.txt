cmake_minimum_required(VERSION 3.18)
project(gantry VERSION 0.1.0 LANGUAGES C)

option(GANTRY_WERROR "Treat compiler warnings as errors" OFF)
option(GANTRY_TESTS "Define the test programs (needs cmocka)" OFF)
option(GANTRY_LTO "Optimize across files, with gcc" ON)
set(GANTRY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 GANTRY_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers -fno-omit-frame-pointer
                    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
if(GANTRY_WERROR)
  add_compile_options(-Werror)
endif()
if(GANTRY_SANITIZE)
  add_compile_options(-fsanitize=${GANTRY_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${GANTRY_SANITIZE})
endif()

if(GANTRY_LTO AND NOT GANTRY_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  # GCC clears and copies small structs with "rep", whose start costs more than the work.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(small_blocks vector_loop:256:noalign,libcall:-1:noalign)
    add_compile_options(-mmemset-strategy=${small_blocks} -mmemcpy-strategy=${small_blocks})
  endif()
endif()
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND GANTRY_TESTS)
  # The test programs replace functions as they are linked, so they need ordinary code too.
  add_compile_options(-ffat-lto-objects)
endif()

# The hardening that Debian gives its own packages. Fortified calls need the optimizer, and would
# hide accesses from the sanitizers.
if(NOT CMAKE_BUILD_TYPE STREQUAL Debug AND NOT GANTRY_SANITIZE)
  set(hardening -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE
                -D_FORTIFY_SOURCE=2)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBEVENT REQUIRED IMPORTED_TARGET libevent>=2.1 libevent_openssl)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_search_module(MSGPACK REQUIRED IMPORTED_TARGET msgpack-c msgpack)
# Debian 13's msgpack-c.pc names a relative include folder, which CMake refuses.
list(FILTER MSGPACK_INCLUDE_DIRS INCLUDE REGEX "^/")
set_target_properties(PkgConfig::MSGPACK PROPERTIES
                      INTERFACE_INCLUDE_DIRECTORIES "${MSGPACK_INCLUDE_DIRS}")

# Every C file under the calling folder belongs to that folder's library.
function(gantry_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${hardening})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

foreach(folder common store ha admin nameserver node cli deploy)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(GANTRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
