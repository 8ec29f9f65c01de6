/* A listing, and its two forms. */
#ifndef TSLT_CLI_LS_H
#define TSLT_CLI_LS_H

#include "tenslate/tenslate.h"

typedef struct listing {
    const tslt_file *file;
    const tslt_graph *graph;           /* NULL for a file without one */
    const tslt_statistics *statistics; /* of each tensor; NULL unless asked */
} listing;

/* NULL unless they were asked for and the tensor has them. */
const tslt_statistics *listed_statistics(const listing *list, size_t index);

void print_listing_text(const listing *list);
void print_listing_json(const listing *list);

#endif
