# What `cmake --install` and `cpack -G DEB` install.
include(GNUInstallDirs)

set(man_page ${CMAKE_CURRENT_BINARY_DIR}/gantry.1)
add_custom_command(OUTPUT ${man_page}.gz
                   COMMAND gantry --man > ${man_page}
                   COMMAND gzip -9nf ${man_page}
                   DEPENDS gantry)
add_custom_target(manual ALL DEPENDS ${man_page}.gz)

set(data ${CMAKE_INSTALL_DATADIR})
install(TARGETS gantry)
install(FILES ${man_page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion/gantry.bash DESTINATION ${data}/bash-completion/completions RENAME gantry)
install(FILES completion/gantry.zsh DESTINATION ${data}/zsh/vendor-completions RENAME _gantry)
install(FILES systemd/gantry-node.service systemd/gantry-nameserver.service
        DESTINATION lib/systemd/system)
install(FILES systemd/hardening.conf DESTINATION lib/systemd/system/gantry-.service.d)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME gantry.conf)
install(DIRECTORY examples DESTINATION ${data}/gantry)
install(DIRECTORY monitoring DESTINATION ${data}/gantry OPTIONAL)
install(FILES haproxy.cfg DESTINATION ${data}/gantry/examples)
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "GantryMQ" CACHE STRING "The package's maintainer, as Name <address>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "replicated message broker for Apache RocketMQ's clients")
set(CPACK_PACKAGE_DESCRIPTION
    "GantryMQ replaces Apache RocketMQ's broker and nameserver with one program.
Stock clients, settings files and file-based stores work unchanged.")
# This strips the program, and puts its symbols in a second package.
set(CPACK_DEBIAN_DEBUGINFO_PACKAGE ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libcurl is loaded only for a bucket, so dpkg-shlibdeps does not see it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "systemd | systemd-standalone-sysusers | systemd-sysusers, libcurl4, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "etcd-server, haproxy")
set(scripts ${CMAKE_CURRENT_SOURCE_DIR}/debian)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${scripts}/postinst ${scripts}/prerm ${scripts}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
