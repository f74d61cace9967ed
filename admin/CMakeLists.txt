gantry_library(gantry_admin gantry_ha)

# The console's files are compiled in.
file(GLOB pages CONFIGURE_DEPENDS console/pages/*)
add_custom_command(OUTPUT console_files.c DEPENDS ${pages} console/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/console/pages
          -DOUTPUT=console_files.c -P ${CMAKE_CURRENT_SOURCE_DIR}/console/embed.cmake)
target_sources(gantry_admin PRIVATE console_files.c)
