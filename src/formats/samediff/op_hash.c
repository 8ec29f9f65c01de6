#include "tenslate/samediff.h"

#define MULTIPLIER UINT64_C(7664345821815920749)

/* Entry `byte` of ND4J's table of 256 xorshift numbers, which are made up to `*made` on demand. */
static uint64_t table_entry(uint64_t table[256], unsigned *made, uint8_t byte) {
    for (; *made <= byte; ++*made) {
        uint64_t x = *made ? table[*made - 1] : UINT64_C(0x544B2FBACAAF1684);
        for (int round = 0; round < 31; round++) {
            x ^= x >> 7;
            x ^= x << 11;
            x ^= x >> 10;
        }
        table[*made] = x;
    }
    return table[byte];
}

int64_t tslt_samediff_op_hash(tslt_string name) {
    uint64_t table[256], hash = UINT64_C(0xBB40E64DA205B064);
    unsigned made = 0;
    for (size_t i = 0; i < name.size; i++) {
        hash = hash * MULTIPLIER ^ table_entry(table, &made, (uint8_t)name.data[i]);
        hash = hash * MULTIPLIER ^ table_entry(table, &made, 0);
    }
    return (int64_t)hash;
}
