# For bodies that clients have compressed.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET liblz4 libzstd)

gantry_library(gantry_nameserver gantry_ha PkgConfig::CODECS)
