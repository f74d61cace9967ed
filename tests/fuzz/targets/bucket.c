/* What comes from a bucket, and AWS's files. */
#include <libdeflate.h>

#include "common/s3/profile.h"
#include "common/s3/xml.h"
#include "store/bucket/point.h"
#include "tests/fuzz/fuzz.h"

static void read_time(void *arg, const char *path, const char *text)
{
    (void)arg, (void)path;
    (void)aws_time_ms(text);
}

/* With a good CRC, which the fuzzer would never find. */
static void read_point(struct bytes input)
{
    struct buffer encoded = {0};
    struct restore_point point = {0};
    struct error err;
    buffer_add(&encoded, input);
    store_be32(buffer_reserve(&encoded, 4), libdeflate_crc32(0, input.data, input.size));
    encoded.size += 4;
    if (point_decode(buffer_bytes(&encoded), &point, &err)) {
        struct restore_point again = {0};
        encoded.size = 0;
        point_encode(&point, &encoded);
        INVARIANT(point_decode(buffer_bytes(&encoded), &again, &err));
        INVARIANT(again.objects.count == point.objects.count &&
                  again.lineage.count == point.lineage.count);
        point_free(&again);
    }
    point_free(&point);
    buffer_free(&encoded);
}

void fuzz_bucket(struct bytes input)
{
    struct error err;
    struct profile profile = {0};
    struct bucket_mark mark;
    (void)xml_walk(input, read_time, NULL, &err);
    if (profile_parse(&profile, input, "mq", &err))
        (void)profile_get(&profile, "region");
    profile_free(&profile);
    (void)mark_decode(input, &mark, &err);
    read_point(input);
}
