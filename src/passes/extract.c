/* --inputs and --outputs: the part of the main graph between some of its values. */
#include "passes/editor.h"
#include "passes/passes.h"

tslt_status tslt_pass_extract(const tslt_file *file, const tslt_options *options, tslt_file **out,
                              tslt_error *error) {
    (void)file, (void)options, (void)out;
    return tslt_fail_argument(error, "--outputs is for a graph that is being translated");
}
