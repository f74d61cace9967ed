# gantry-fuzz: the targets and the parsers are compiled by clang, with coverage and the sanitizers.
# Whatever else they call comes from the ordinary libraries, so nothing more is compiled.
find_program(FUZZ_CLANG clang)
if(NOT FUZZ_CLANG OR GANTRY_SANITIZE OR CMAKE_VERSION VERSION_LESS 3.20)
  return()
endif()

cmake_policy(SET CMP0116 NEW)

set(parsers
    common/auth/access.c common/auth/addresses.c common/auth/plain_acl.c
    common/auth/initial.c common/auth/managed.c common/auth/policy.c common/auth/stored.c
    common/auth/rules.c common/auth/signer.c common/base64.c common/bytes.c common/json/*.c common/net/http/*.c
    common/definitions.c common/parts.c
    common/net/proxy/header.c common/yaml_file.c cli/definitions/file.c
    common/pack.c common/quota.c common/remoting/*_header.c common/remoting/frame.c common/remoting/json_*.c
    common/remoting/signature.c common/settings/properties.c common/settings/settings.c
    common/settings/value.c common/unicode.c
    store/checkpoint/format.c store/delay_levels.c store/log/scan.c store/properties.c
    common/s3/profile.c common/s3/xml.c store/bucket/lineage.c store/bucket/point.c
    store/record.c store/archive/format.c store/archive/lookup.c store/archive/manifest.c
    store/archive/object.c store/archive/pieces.c store/archive/saved.c
    ha/apache/broker.c ha/codec.c ha/control/report.c ha/decide/group_record.c
    ha/decide/history.c ha/stream/admission.c ha/stream/apache_wire.c ha/stream/vitals.c
    ha/stream/wire.c
    common/inflate.c admin/client/listing.c admin/client/message.c
    admin/console/origin.c nameserver/records/etcd_json.c nameserver/routes/register_request.c
    node/remoting/send_frame.c node/broker/filter/*.c node/broker/state/names.c node/broker/send/send.c
    common/grpc/call.c common/grpc/http2/*.c common/grpc/pool.c
    common/recall_handle.c node/grpc/delivery.c
    node/grpc/submission.c node/grpc/tokens.c
    tests/fuzz/*.c tests/fuzz/targets/*.c)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${parsers})

set(sanitize -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
get_directory_property(definitions COMPILE_DEFINITIONS)
list(TRANSFORM definitions PREPEND -D)
set(objects)
foreach(source ${sources})
  string(REPLACE / _ name ${source})
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${FUZZ_CLANG} -std=gnu11 -Werror -O1 -gline-tables-only ${sanitize}
            ${definitions} -I${PROJECT_SOURCE_DIR} -isystem ${PROJECT_BINARY_DIR}/generated
            -MD -MF ${object}.d -o ${object}
            -c ${PROJECT_SOURCE_DIR}/${source}
    DEPENDS ${PROJECT_SOURCE_DIR}/${source} gantry_schema
    DEPFILE ${object}.d
    VERBATIM)
  list(APPEND objects ${object})
endforeach()

set(CMAKE_C_LINK_EXECUTABLE "${FUZZ_CLANG} <LINK_FLAGS> <OBJECTS> -o <TARGET> <LINK_LIBRARIES>")
add_executable(gantry-fuzz EXCLUDE_FROM_ALL ${objects})
set_target_properties(gantry-fuzz PROPERTIES LINKER_LANGUAGE C)
target_link_options(gantry-fuzz PRIVATE ${sanitize})
target_link_libraries(gantry-fuzz gantry_admin gantry_node gantry_nameserver)
