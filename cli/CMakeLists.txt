# For bodies that clients have compressed.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET liblz4 libzstd)

gantry_library(gantry_cli gantry_common PkgConfig::CODECS)
foreach(library gantry_node gantry_nameserver gantry_ha gantry_store)
  if(TARGET ${library})
    target_link_libraries(gantry_cli PUBLIC ${library})
  endif()
endforeach()

add_executable(gantry main.c)
target_link_libraries(gantry gantry_cli)
set_target_properties(gantry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS gantry)
