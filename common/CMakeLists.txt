gantry_library(gantry_common Threads::Threads PkgConfig::LIBEVENT PkgConfig::OPENSSL
               PkgConfig::DEFLATE PkgConfig::MSGPACK PkgConfig::YAML)
