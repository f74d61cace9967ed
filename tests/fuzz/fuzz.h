/* tests/fuzz/fuzz.h: the targets. Each feeds one input to a parser, and where the parser has a
 * writer, checks that what it accepted survives being written and read again. */
#pragma once

#include "common/auth/access.h"
#include "common/buffer.h"
#include "common/error.h"

void fuzz_accounts(struct bytes input);
void fuzz_archive(struct bytes input);
void fuzz_bucket(struct bytes input);
void fuzz_batch(struct bytes input);
void fuzz_apache(struct bytes input);
void fuzz_etcd(struct bytes input);
void fuzz_frame(struct bytes input);
void fuzz_grpc(struct bytes input);
void fuzz_ha_stream(struct bytes input);
void fuzz_http(struct bytes input);
void fuzz_http2(struct bytes input);
void fuzz_json(struct bytes input);
void fuzz_msgpack(struct bytes input);
void fuzz_proxy(struct bytes input);
void fuzz_record(struct bytes input);
void fuzz_registration(struct bytes input);
void fuzz_settings(struct bytes input);
void fuzz_sql(struct bytes input);

/* Of exactly the input's size, so that a step past its end is seen. For the caller to free. */
uint8_t *exact_copy(struct bytes input);
/* Takes the input up to its first NUL off the front. */
struct bytes take_part(struct bytes *input);
/* Access control with the one admin "operator", whose secret is "admin-s3cret". */
struct access *sample_access(void);
struct loop *sample_loop(void);
