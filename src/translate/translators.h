/* What each translator gives translate.c. */
#ifndef TSLT_TRANSLATE_TRANSLATORS_H
#define TSLT_TRANSLATE_TRANSLATORS_H

#include "file/format.h"
#include "translate/ir/ir.h"

/* Gives the model, or NULL once it has listed what it cannot translate in `ir->problems`. */
typedef tslt_onnx_model *tslt_translator(tslt_ir *ir, const tslt_file *file,
                                         const tslt_options *options);

tslt_translator tslt_translate_samediff, tslt_translate_dl4j;

#endif
