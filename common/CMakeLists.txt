# For bodies that clients have compressed.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET liblz4 libzstd)

gantry_library(gantry_common Threads::Threads PkgConfig::CODECS PkgConfig::LIBEVENT PkgConfig::OPENSSL
               PkgConfig::DEFLATE PkgConfig::MSGPACK PkgConfig::YAML)
