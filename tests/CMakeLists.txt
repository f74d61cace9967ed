pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit/FOLDER/test_NAME.c is the program FOLDER_NAME, linked with FOLDER's library and with the
# other C files beside it.
add_custom_target(unit_tests)
foreach(folder common store ha nameserver node cli)
  file(GLOB programs CONFIGURE_DEPENDS unit/${folder}/test_*.c)
  file(GLOB support CONFIGURE_DEPENDS unit/${folder}/*.c)
  list(FILTER support EXCLUDE REGEX "/test_[^/]*$")
  set(libraries gantry_${folder} PkgConfig::CMOCKA)
  if(support)
    add_library(${folder}_support STATIC ${support})
    target_link_libraries(${folder}_support PUBLIC ${libraries})
    set(libraries ${folder}_support)
  endif()
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test" ${folder} name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} ${libraries})
    add_test(NAME ${name} COMMAND ${name})
    add_dependencies(unit_tests ${name})
  endforeach()
endforeach()

add_subdirectory(sim)

# The linker sends the store's changes to files through a disk that the test can crash and fail.
file(GLOB sources CONFIGURE_DEPENDS unit/store/faults/*.c)
add_executable(store_faults ${sources})
target_link_libraries(store_faults store_support)
foreach(call pwrite64 pwritev64 ftruncate64 fallocate64 posix_fallocate64 rename unlink remove fsync
             fdatasync syncfs)
  target_link_options(store_faults PRIVATE -Wl,--wrap=${call})
endforeach()
foreach(fault crash io_error full_disk)
  add_test(NAME store_faults_${fault} COMMAND store_faults *_${fault}_*)
endforeach()
add_dependencies(unit_tests store_faults)
