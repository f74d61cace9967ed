#include "ha/repair/addresses.h"

void addresses_add(struct buffer *list, struct bytes address, const char *except)
{
    if (address.size == 0 || bytes_equal(address, bytes_of(except)))
        return;
    for (struct bytes rest = buffer_bytes(list), listed; bytes_split(&rest, ';', &listed);)
        if (bytes_equal(listed, address))
            return;
    buffer_add(list, address);
    buffer_add_byte(list, ';');
}
