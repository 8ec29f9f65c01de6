/* The CRC-32 of a remote blob, gathered from the reads that go through it, so that checking it
 * does not fetch it a second time. */
#ifndef TSLT_FILE_ZIP_TALLY_H
#define TSLT_FILE_ZIP_TALLY_H

#include "base/blob.h"

typedef struct tslt_crc_tally tslt_crc_tally;

/* Replaces `*blob` with one that has the same bytes and feeds the tally. */
tslt_status tslt_crc_tally_new(tslt_arena *arena, tslt_blob *blob, tslt_crc_tally **out,
                               tslt_error *error);

/* Reads whatever has not been read yet. */
tslt_status tslt_crc_tally_finish(tslt_crc_tally *tally, uint32_t *crc, tslt_error *error);

#endif
