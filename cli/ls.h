/* A listing, and its two forms. */
#ifndef TSLT_CLI_LS_H
#define TSLT_CLI_LS_H

#include "tenslate/tenslate.h"

typedef struct listing {
    const tslt_file *file;
    const tslt_graph *graph; /* NULL for a file without one */
} listing;

void print_listing_text(const listing *list);
void print_listing_json(const listing *list);

#endif
