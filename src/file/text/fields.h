/* Numbers as people and their programs write them: +1.5, 1.5D+02, and 1e+05 for an integer.
 * Each function gives NULL, or what is wrong with the field, as in "is not a number". */
#ifndef TSLT_FILE_TEXT_FIELDS_H
#define TSLT_FILE_TEXT_FIELDS_H

#include "tenslate/core/base.h"

const char *tslt_field_real(tslt_string field, double *out);

/* Exact. A negative number comes out in two's complement. */
const char *tslt_field_integer(tslt_string field, bool is_signed, uint64_t *out);

/* An index, a length or a count: from 0 to 2^63 - 1. */
const char *tslt_field_size(tslt_string field, uint64_t *out);

#endif
