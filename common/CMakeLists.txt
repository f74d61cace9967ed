# For bodies that clients have compressed.
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET liblz4 libzstd)

pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET libnghttp2>=1.43)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC protoc REQUIRED)

# For S3. Only libcurl's headers are used here: s3/transfer.c loads it when there is a bucket.
pkg_check_modules(CURL REQUIRED libcurl>=7.87)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET expat)

# A library of its own, so that our warnings and linters leave the generated code alone.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/rocketmq.pb-c.c ${generated}/rocketmq.pb-c.h
  COMMAND ${PROTOC} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/grpc rocketmq.proto
  DEPENDS grpc/rocketmq.proto
  VERBATIM)
add_library(gantry_schema STATIC ${generated}/rocketmq.pb-c.c)
target_include_directories(gantry_schema SYSTEM PUBLIC ${generated})
target_link_libraries(gantry_schema PUBLIC PkgConfig::PROTOBUF_C)

gantry_library(gantry_common Threads::Threads PkgConfig::CODECS PkgConfig::LIBEVENT PkgConfig::OPENSSL
               PkgConfig::DEFLATE PkgConfig::MSGPACK PkgConfig::YAML PkgConfig::NGHTTP2 gantry_schema
               PkgConfig::EXPAT ${CMAKE_DL_LIBS})
target_include_directories(gantry_common SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
