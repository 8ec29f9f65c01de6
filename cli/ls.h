/* A listing as text. */
#ifndef TSLT_CLI_LS_H
#define TSLT_CLI_LS_H

#include "tenslate/tenslate.h"

void print_nodes(const tslt_graph *graph);
void print_listing(const tslt_listing *list);

#endif
