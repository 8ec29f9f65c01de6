/* Reading Thrift's compact protocol. A reader remembers its first failure and then gives zeros, so
 * one check at the end is enough. */
#ifndef TSLT_WIRE_THRIFT_H
#define TSLT_WIRE_THRIFT_H

#include "base/error.h"

typedef struct tslt_thrift {
    const uint8_t *at, *end;
    const char *problem; /* NULL while all is well */
    bool is_cut_short;   /* the problem is that the bytes ended */
    uint8_t type;        /* of the value that comes next */
} tslt_thrift;

/* The next value is a struct. */
tslt_thrift tslt_thrift_start(const uint8_t *data, size_t size);

/* Goes through a struct: `for (int id = 0; tslt_thrift_field(in, &id);)`. Each value must be taken
 * or skipped. */
bool tslt_thrift_field(tslt_thrift *in, int *id);

/* Each takes the next value, and fails if that has another type. */
int64_t tslt_thrift_integer(tslt_thrift *in); /* of any width */
bool tslt_thrift_bool(tslt_thrift *in);
tslt_string tslt_thrift_bytes(tslt_thrift *in);

/* Starts a list of structs, and gives their number, which is at most that of the bytes left. Call
 * tslt_thrift_item before each. */
size_t tslt_thrift_structs(tslt_thrift *in);
void tslt_thrift_item(tslt_thrift *in);

void tslt_thrift_skip(tslt_thrift *in);

#endif
