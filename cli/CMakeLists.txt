gantry_library(gantry_cli gantry_admin gantry_nameserver gantry_node)

add_executable(gantry main.c)
target_compile_options(gantry PRIVATE ${hardening})
target_link_options(gantry PRIVATE -Wl,-z,relro,-z,now -Wl,--build-id)
target_link_libraries(gantry gantry_cli)
set_target_properties(gantry PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
