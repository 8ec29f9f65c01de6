/* The tables that codes index, from code_books_generated.c. An entry of a grid is 8 or 4 int8
 * values, lowest byte first. */
#ifndef TSLT_TENSOR_ENCODINGS_CODE_BOOKS_H
#define TSLT_TENSOR_ENCODINGS_CODE_BOOKS_H

#include <stdint.h>

extern const uint64_t tslt_iq1_s_grid[2048], tslt_iq2_xxs_grid[256], tslt_iq2_xs_grid[512],
    tslt_iq2_s_grid[1024];
extern const uint32_t tslt_iq3_xxs_grid[256], tslt_iq3_s_grid[512];
extern const int8_t tslt_iq4_nl_levels[16];

#endif
