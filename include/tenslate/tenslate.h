/* tenslate: open, verify, compare and convert tensor and model files without loading them.
 *
 * - A call that can fail returns a tslt_status and fills its optional tslt_error.
 * - A handle from an out parameter is yours to release. Anything else is borrowed from the handle
 *   that gave it.
 * - Files and tensors never change, so any number of threads may read them.
 * - The library never prints or exits. */
#ifndef TENSLATE_H
#define TENSLATE_H

#include "tenslate/core/arrow_data.h"
#include "tenslate/core/base.h"
#include "tenslate/core/diff.h"
#include "tenslate/core/file.h"
#include "tenslate/core/graph.h"
#include "tenslate/core/jobs.h"
#include "tenslate/core/listing.h"
#include "tenslate/core/match.h"
#include "tenslate/core/sparse.h"
#include "tenslate/core/tensor.h"
#include "tenslate/core/values.h"
#include "tenslate/core/writer.h"

#endif
