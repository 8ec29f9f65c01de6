/* What the parts of a listing share. */
#ifndef TSLT_JOBS_LISTING_LISTING_H
#define TSLT_JOBS_LISTING_LISTING_H

#include "file/file.h"
#include "tenslate/core/listing.h"

typedef struct tslt_owned_listing {
    tslt_listing shown;
    tslt_arena *arena;
    TSLT_LIST(tslt_row) rows;
} tslt_owned_listing;

/* Each fills in its part of a listing that has its rows. */
tslt_status tslt_listing_add_up(tslt_owned_listing *self, tslt_error *error);
tslt_status tslt_listing_survey_data(tslt_owned_listing *self, tslt_error *error);
/* Statistics and hashes, where they are asked for. */
tslt_status tslt_listing_read_values(tslt_owned_listing *self, tslt_error *error);

#endif
