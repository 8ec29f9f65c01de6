/* Formulas are part of the program, never of a file, so their syntax is trusted. */
#include "translate/ir/ir.h"

#include "base/number.h"

typedef struct formula {
    tslt_ir *ir;
    const char *next;
    tslt_val *letters['z' - 'a' + 1];
    tslt_dtype dtype;
    const tslt_ints *axes;
    bool keep;
} formula;

typedef struct word {
    char text[24];
} word;

static bool take(formula *f, char sign) {
    f->next += strspn(f->next, " ");
    bool found = *f->next == sign;
    f->next += found;
    f->next += strspn(f->next, " ");
    return found;
}

static word take_word(formula *f) {
    word taken = {0};
    size_t size = strcspn(f->next, "([],; )");
    memcpy(taken.text, f->next, size);
    f->next += size;
    return taken;
}

static tslt_val *call(formula *f, const char *type, tslt_vals inputs) {
    if (strcmp(type, "Number") == 0)
        return tslt_ir_cast(f->ir, inputs.at[0], f->dtype);
    if (f->axes && tslt_string_starts(tslt_string_of(type), "Reduce"))
        return tslt_ir_reduce(f->ir, type, inputs.at[0], *f->axes, f->keep);
    return tslt_ir_apply(f->ir, type, inputs);
}

static tslt_val *expression(formula *f) {
    word name = take_word(f);
    double number;
    if (name.text[0] >= 'a')
        return f->letters[name.text[0] - 'a'];
    if (name.text[0] < 'A' && tslt_parse_f64(name.text, strchr(name.text, 0), &number))
        return tslt_ir_number(f->ir, f->dtype, number);

    word flag = {0};
    if (take(f, '[')) {
        flag = take_word(f);
        take(f, ']');
    }
    tslt_val *inputs[3] = {0};
    size_t count = 0;
    take(f, '(');
    do
        inputs[count++] = expression(f);
    while (take(f, ','));
    take(f, ')');
    if (flag.text[0])
        return tslt_ir_apply_int(f->ir, name.text, (tslt_vals){inputs, count}, flag.text, 1);
    return call(f, name.text, (tslt_vals){inputs, count});
}

tslt_val *tslt_ir_reduce_formula(tslt_ir *ir, const char *text, tslt_vals values,
                                 const tslt_ints *axes, bool keep) {
    formula f = {.ir = ir, .next = text, .dtype = values.at[0]->dtype, .axes = axes, .keep = keep};
    memcpy(f.letters, values.at, values.count * sizeof(tslt_val *));
    while (strchr(f.next, ';')) {
        int letter = take_word(&f).text[0] - 'a';
        take(&f, '=');
        f.letters[letter] = expression(&f);
        take(&f, ';');
    }
    return expression(&f);
}
