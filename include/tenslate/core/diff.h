/* Comparing two files. */
#ifndef TENSLATE_CORE_DIFF_H
#define TENSLATE_CORE_DIFF_H

#include "tenslate/core/jobs.h"

#endif
