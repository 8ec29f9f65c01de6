#include "wire/flatbuffers/verify.h"

#include "base/bytes.h"
#include "base/limits.h"
#include "base/resident.h"

#include <stdio.h>

#define NO_INDEX UINT32_MAX

/* Positions are below 2^31 and offsets below 2^32, so no sum or product here overflows. */
typedef struct verifier {
    const char *data;
    uint64_t size;
    uint64_t origin;
    bool known_only;
    int64_t visits_left, bytes_left;
    tslt_resident resident;
    tslt_error *error;
    size_t failed_depth; /* how many of the steps lead to the fault */
    struct step {
        const tslt_flat_field *field;
        uint32_t index;
    } steps[TSLT_MAX_DEPTH]; /* filled in while a failure returns */
} verifier;

static tslt_status fail_outside(verifier *v, uint64_t at, const char *what, uint64_t end) {
    return tslt_fail_at(v->error, "out_of_bounds", v->origin + at,
                        "%s reaches to byte %" PRIu64 ", past the end at %" PRIu64
                        "; the data is truncated or damaged",
                        what, v->origin + end, v->origin + v->size);
}

static tslt_status fail_budget(verifier *v) {
    return tslt_fail_limit(v->error, "the buffer refers to too many objects, or to the same ones "
                                     "too many times");
}

/* Follows the offset at `at`, to where at least four bytes lie. */
static inline tslt_status follow(verifier *v, uint64_t at, uint64_t *out) {
    *out = at + tslt_load_u32(v->data + at);
    if (*out + 4 > v->size)
        return fail_outside(v, at, "an offset", *out + 4);
    if (*out == at)
        return tslt_fail_at(v->error, "bad_offset", v->origin + at, "an offset is zero");
    if (--v->visits_left < 0)
        return fail_budget(v);
    tslt_resident_touch_place(&v->resident, v->data + *out);
    return TSLT_OK;
}

static inline tslt_status verify_items(verifier *v, uint64_t at, uint64_t size, const char *what) {
    if (at + 4 + size > v->size)
        return fail_outside(v, at, what, at + 4 + size);
    v->bytes_left -= (int64_t)size;
    return v->bytes_left < 0 ? fail_budget(v) : TSLT_OK;
}

static inline tslt_status verify_string(verifier *v, uint64_t at) {
    uint64_t size = tslt_load_u32(v->data + at);
    TSLT_TRY(verify_items(v, at, size + 1, "a string"));
    if (v->data[at + 4 + size])
        return tslt_fail_at(v->error, "bad_string", v->origin + at, "a string has no terminator");
    return TSLT_OK;
}

static tslt_status verify_table(verifier *v, const tslt_flat_type *type, uint64_t at, size_t depth);

/* A string if `type` is NULL. */
static inline tslt_status verify_target(verifier *v, const tslt_flat_type *type, uint64_t place,
                                        size_t depth) {
    uint64_t at;
    TSLT_TRY(follow(v, place, &at));
    return type ? verify_table(v, type, at, depth + 1) : verify_string(v, at);
}

static inline tslt_status verify_vector(verifier *v, const tslt_flat_field *field, uint64_t place,
                                        size_t depth, uint32_t *index) {
    uint64_t at;
    TSLT_TRY(follow(v, place, &at));
    uint64_t count = tslt_load_u32(v->data + at);
    TSLT_TRY(verify_items(v, at, count * field->size, "a vector"));
    if (field->kind >= TSLT_FLAT_STRING)
        for (*index = 0; *index < count; ++*index)
            TSLT_TRY(verify_target(v, field->type, at + 4 + 4 * (uint64_t)*index, depth));
    return TSLT_OK;
}

static inline tslt_status verify_field(verifier *v, const tslt_flat_type *type, uint64_t table,
                                       size_t slot, uint64_t place, size_t depth, uint32_t *index) {
    const tslt_flat_field *field = &type->fields[slot];
    if (place + tslt_flat_field_size(field) > v->size)
        return fail_outside(v, table, "the field", place + tslt_flat_field_size(field));
    if (field->is_vector)
        return verify_vector(v, field, place, depth, index);
    if (field->kind < TSLT_FLAT_STRING)
        return TSLT_OK;
    if (field->kind != TSLT_FLAT_UNION)
        return verify_target(v, field->type, place, depth);
    uint8_t tag = tslt_flat_uint8(tslt_flat_place(v->data + table, slot - 1), 0);
    if (!tag && type->required >> slot & 1)
        return tslt_fail_at(v->error, "missing_field", v->origin + table, "the union has no type");
    const tslt_flat_type *member = tslt_flat_member_type(field, tag);
    return member ? verify_target(v, member, place, depth) : TSLT_OK;
}

static inline tslt_status find_vtable(verifier *v, uint64_t at, const char **out, size_t *slots) {
    int64_t start = (int64_t)at - tslt_flat_int32(v->data + at, 0);
    if (start < 0 || (uint64_t)start + 4 > v->size)
        return tslt_fail_at(v->error, "out_of_bounds", v->origin + at,
                            "the table's list of fields lies outside the buffer; "
                            "the data is truncated or damaged");
    *out = v->data + start;
    TSLT_INVARIANT(*out);
    size_t size = tslt_load_u16(*out);
    if (size < 4 || size % 2)
        return tslt_fail_at(v->error, "bad_vtable", v->origin + (uint64_t)start,
                            "the table's list of fields has the impossible size %zu", size);
    if ((uint64_t)start + size > v->size)
        return fail_outside(v, at, "the table's list of fields", (uint64_t)start + size);
    *slots = size / 2 - 2;
    return TSLT_OK;
}

static tslt_status verify_known(verifier *v, const tslt_flat_type *type, uint64_t at,
                                size_t slots) {
    v->bytes_left -= (int64_t)(slots - tslt_min(slots, type->field_count));
    tslt_status status =
        v->bytes_left < 0 ? fail_budget(v) : tslt_flat_require_known(type, v->data + at, v->error);
    if (status != TSLT_OK)
        tslt_error_locate(v->error, NULL, (tslt_string){0}, (int64_t)(v->origin + at));
    return status;
}

static tslt_status verify_table(verifier *v, const tslt_flat_type *type, uint64_t at,
                                size_t depth) {
    if (depth == TSLT_MAX_DEPTH)
        return tslt_fail_limit(v->error, "tables are nested more than %d deep", TSLT_MAX_DEPTH);
    const char *vtable = NULL;
    size_t slots = 0;
    TSLT_TRY(find_vtable(v, at, &vtable, &slots));
    uint32_t missing = type->required;
    for (size_t slot = 0, known = tslt_min(slots, type->field_count); slot < known; slot++) {
        uint16_t offset = tslt_load_u16(vtable + 4 + 2 * slot);
        if (!offset)
            continue;
        missing &= ~((uint32_t)1 << slot);
        uint32_t index = NO_INDEX;
        tslt_status status = verify_field(v, type, at, slot, at + offset, depth, &index);
        if (status != TSLT_OK) {
            v->steps[depth] = (struct step){&type->fields[slot], index};
            v->failed_depth = tslt_max(v->failed_depth, depth + 1);
            return status;
        }
    }
    if (missing)
        return tslt_fail_at(v->error, "missing_field", v->origin + at,
                            "%s lacks its required field %s", type->name,
                            type->fields[__builtin_ctz(missing)].name);
    return v->known_only ? verify_known(v, type, at, slots) : TSLT_OK;
}

static void name_path(const verifier *v, const char *start) {
    char path[sizeof v->error->path];
    size_t size = (size_t)snprintf(path, sizeof path, "%s", start ? start : "");
    for (size_t i = 0; i < v->failed_depth && size < sizeof path; i++) {
        char index[16] = "";
        if (v->steps[i].index != NO_INDEX)
            snprintf(index, sizeof index, "[%" PRIu32 "]", v->steps[i].index);
        size += (size_t)snprintf(path + size, sizeof path - size, "%s%s%s", size ? "." : "",
                                 v->steps[i].field->name, index);
    }
    tslt_error_locate(v->error, NULL, tslt_string_of(path), TSLT_NO_OFFSET);
}

static tslt_status verify_root(verifier *v, const tslt_flat_type *type, bool prefixed,
                               uint64_t *root) {
    if (prefixed) {
        uint64_t end = 4 + (v->size < 4 ? 0 : (uint64_t)tslt_load_u32(v->data));
        if (end > v->size)
            return fail_outside(v, 0, "the size prefix", end);
        v->data += 4;
        v->origin += 4;
        v->size = end - 4;
    }
    if (v->size < 4)
        return fail_outside(v, 0, "the root offset", 4);
    if (v->size > TSLT_FLAT_MAX_SIZE)
        return tslt_fail_invalid(v->error, "too_large", "a FlatBuffer cannot reach 2 GiB");
    /* Unshared, each object takes an offset and a header, and its bytes count once. */
    v->visits_left = (int64_t)tslt_min(v->size / 4 + 1024, TSLT_MAX_FLAT_OBJECTS);
    v->bytes_left = (int64_t)(8 * v->size + TSLT_MIB);
    TSLT_TRY(follow(v, 0, root));
    return verify_table(v, type, *root, 0);
}

tslt_status tslt_flat_verify(const tslt_flat_type *type, const tslt_flat_input *input, void *out,
                             tslt_error *error) {
    verifier v; /* not cleared: the steps outweigh a small message */
    v.data = input->data;
    v.size = input->size;
    v.origin = input->origin;
    v.known_only = input->flags & TSLT_FLAT_KNOWN_ONLY;
    v.error = error;
    v.failed_depth = 0;
    tslt_resident_start_scattered(&v.resident, input->source);
    uint64_t at = 0;
    tslt_status status = verify_root(&v, type, input->flags & TSLT_FLAT_SIZE_PREFIXED, &at);
    tslt_resident_close(&v.resident);
    if (status != TSLT_OK && error)
        name_path(&v, input->path);
    const void *root = status == TSLT_OK ? v.data + at : NULL;
    memcpy(out, &root, sizeof root);
    return status;
}

tslt_status tslt_flat_root(const tslt_flat_type *type, const void *data, size_t size,
                           unsigned flags, void *out, tslt_error *error) {
    return tslt_flat_verify(type, &(tslt_flat_input){.data = data, .size = size, .flags = flags},
                            out, error);
}
