/* common/hex.h: capital hexadecimal digits, where they are written for every message. */
#pragma once

#include "common/bytes.h"

/* Eight digits at once: spreads the nibbles over the bytes, then makes characters of them. */
static inline uint8_t *store_hex32(uint8_t *to, uint32_t value)
{
    uint64_t spread = value;
    spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
    spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
    spread = (spread | spread << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    uint64_t letters = (spread + UINT64_C(0x0606060606060606)) >> 4 & UINT64_C(0x0101010101010101);
    store_be64(to, spread + UINT64_C(0x3030303030303030) + letters * ('A' - '9' - 1));
    return to + 8;
}
