#include "store/delay_levels.h"

#include "common/bytes.h"

static int64_t unit_ms(uint8_t letter)
{
    switch (letter | 0x20) {
    case 's':
        return 1000;
    case 'm':
        return 60 * INT64_C(1000);
    case 'h':
        return 3600 * INT64_C(1000);
    case 'd':
        return 86400 * INT64_C(1000);
    default:
        return 0;
    }
}

bool delay_levels_parse(const char *text, struct delay_levels *levels, struct error *err)
{
    struct bytes rest = bytes_of(text), word;
    levels->count = 0;
    while (bytes_split(&rest, ' ', &word)) {
        word = bytes_trim(word);
        if (word.size == 0)
            continue;
        int64_t number, unit = unit_ms(word.data[word.size - 1]);
        if (unit == 0 || !bytes_to_int((struct bytes){word.data, word.size - 1}, &number) ||
            number < 0 || number > INT32_MAX)
            return error_set(err, "\"%.*s\" is not a delay such as 5s, 10m, 2h or 1d",
                             BYTES_ARG(word));
        if (levels->count == DELAY_LEVELS_MAX)
            return error_set(err, "there are more than %d delay levels", DELAY_LEVELS_MAX);
        levels->delay_ms[levels->count++] = number * unit;
    }
    return levels->count > 0 || error_set(err, "there must be at least one delay level");
}
