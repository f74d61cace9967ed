#include "node/broker/filter/value.h"

#include <ctype.h>
#include <stdlib.h>

#define NUMBER_MAX_BYTES 400

static size_t skip_digits(struct bytes text, size_t at)
{
    while (at < text.size && isdigit(text.data[at]))
        at++;
    return at;
}

static size_t skip_sign(struct bytes text, size_t at)
{
    return at + (at < text.size && (text.data[at] == '+' || text.data[at] == '-'));
}

size_t number_size(struct bytes text)
{
    size_t size = skip_digits(text, 0), digits = size;
    if (size < text.size && text.data[size] == '.') {
        size = skip_digits(text, size + 1);
        digits = size - 1;
    }
    if (digits == 0)
        return 0;
    if (size == text.size || toupper(text.data[size]) != 'E')
        return size;
    size_t exponent = skip_sign(text, size + 1), end = skip_digits(text, exponent);
    return end > exponent ? end : size;
}

static struct sql_value read_number(struct bytes text)
{
    if (text.size > NUMBER_MAX_BYTES)
        return SQL_NULL;
    text = bytes_trim(text);
    struct sql_value number = {.type = VALUE_INTEGER};
    if (bytes_to_int(text, &number.integer))
        return number;

    /* Java's Double.valueOf also reads "Infinity" and "1.5f". */
    struct bytes magnitude = bytes_after(text, skip_sign(text, 0));
    size_t size = number_size(magnitude);
    if (size && size + 1 == magnitude.size)
        size += toupper(magnitude.data[size]) == 'D' || toupper(magnitude.data[size]) == 'F';
    if ((size == 0 || size != magnitude.size) && !bytes_equal(magnitude, BYTES("Infinity")))
        return SQL_NULL;

    char digits[NUMBER_MAX_BYTES + 1];
    memcpy(digits, text.data, text.size);
    digits[text.size] = '\0';
    return (struct sql_value){.type = VALUE_REAL, .real = strtod(digits, NULL)};
}

struct sql_value sql_to_number(struct sql_value value)
{
    if (value.type == VALUE_TEXT)
        return read_number(value.text);
    return sql_is_number(value) ? value : SQL_NULL;
}

static double as_real(struct sql_value number)
{
    return number.type == VALUE_REAL ? number.real : (double)number.integer;
}

int sql_compare_numbers(struct sql_value a, struct sql_value b)
{
    if (a.type == VALUE_INTEGER && b.type == VALUE_INTEGER)
        return (a.integer > b.integer) - (a.integer < b.integer);
    return (as_real(a) > as_real(b)) - (as_real(a) < as_real(b));
}
