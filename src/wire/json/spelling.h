/* What the JSON view's writer, loader and readers agree on. */
#ifndef TSLT_WIRE_JSON_SPELLING_H
#define TSLT_WIRE_JSON_SPELLING_H

#include "wire/json.h"

/* The NaNs that are spelled "NaN". Any other is TSLT_JSON_NAN_PREFIX and its bits. */
#define TSLT_JSON_NAN32 UINT32_C(0x7FC00000)
#define TSLT_JSON_NAN64 UINT64_C(0x7FF8000000000000)
#define TSLT_JSON_NAN_PREFIX "NaN:0x"

/* The one key of the object that stands for text that is not UTF-8. */
#define TSLT_JSON_RAW_TEXT "base64"

/* A long string of base64 that the loader left in the source. */
typedef struct tslt_json_payload {
    tslt_blob text;
    size_t padding; /* how many '=' end it */
} tslt_json_payload;

/* False if the value is anything else. */
bool tslt_json_payload_of(const json_t *value, tslt_json_payload *out);

#endif
