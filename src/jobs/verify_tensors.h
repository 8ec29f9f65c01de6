/* The faults that a tensor of any format can have. */
#ifndef TSLT_JOBS_VERIFY_TENSORS_H
#define TSLT_JOBS_VERIFY_TENSORS_H

#include "file/format.h"

/* Reads whatever may hide a fault, and adds the findings in the order of the file. */
tslt_status tslt_verify_tensors(const tslt_file *file, const tslt_options *options,
                                tslt_findings *findings, tslt_error *error);

#endif
