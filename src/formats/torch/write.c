#include "formats/torch/write.h"

#include "base/chunks.h"
#include "tensor/cast/cast.h"
#include "tensor/element.h"
#include "tensor/sparse/sparse.h"
#include "tensor/strided.h"
#include "tensor/string_values.h"

#define FOLDER "archive/"

typedef tslt_pickle_value value;

tslt_string tslt_torch_identity(tslt_arena *arena, const tslt_tensor *tensor) {
    if (tensor->sparse || !tensor->count)
        return TSLT_LITERAL("");
    tslt_buffer key = {0};
    tslt_buffer_append(&key, tensor->shape, tensor->rank * sizeof *tensor->shape);
    for (const tslt_tensor *parent; (parent = tslt_tensor_cast_from(tensor)); tensor = parent)
        tslt_buffer_fill(&key, (char)tensor->dtype, 1);
    const tslt_strided *stored = tensor->stored;
    tslt_blob bytes = stored ? stored->blob : tensor->bytes;
    uint64_t place[] = {(uintptr_t)bytes.data,
                        (uintptr_t)bytes.producer,
                        bytes.offset,
                        stored ? stored->first : 0,
                        stored && stored->big_endian,
                        tensor->dtype,
                        tensor->rank};
    if (stored)
        tslt_buffer_append(&key, stored->strides, tensor->rank * sizeof *stored->strides);
    tslt_buffer_append(&key, place, sizeof place);
    return tslt_buffer_finish(&key, arena);
}

const value *tslt_torch_global(tslt_torch_writer *writer, const char *name) {
    tslt_pickle_maker *maker = &writer->maker;
    size_t *index = tslt_map_at(&writer->global_names, maker->arena, tslt_string_of(name));
    if (index && *index == TSLT_ABSENT &&
        TSLT_PUSH(maker->arena, writer->globals, tslt_pickle_make_global(maker, name)))
        *index = writer->globals.count - 1;
    maker->failed |= !index || *index == TSLT_ABSENT;
    return maker->failed ? &maker->spare : writer->globals.items[*index];
}

static value *make_words(tslt_torch_writer *writer, const char *words) {
    return tslt_pickle_make_text(&writer->maker, tslt_string_of(words));
}

const value *tslt_torch_add_storage(tslt_torch_writer *writer, const value *storage_class,
                                    const value *device, uint64_t count, tslt_blob bytes) {
    tslt_pickle_maker *maker = &writer->maker;
    tslt_string key = tslt_arena_printf(maker->arena, "%zu", writer->storages.count);
    maker->failed |= !key.data || !TSLT_PUSH(maker->arena, writer->storages, bytes);
    const value *id = TSLT_PICKLE_TUPLE_OF(maker, make_words(writer, "storage"), storage_class,
                                           tslt_pickle_make_text(maker, key), device,
                                           tslt_pickle_make_integer(maker, (int64_t)count));
    return tslt_pickle_make(maker, (value){.kind = TSLT_PICKLE_PERSISTENT, .id = id});
}

value *tslt_torch_make_ordered(tslt_torch_writer *writer, value *entries, const value *attributes) {
    tslt_pickle_maker *maker = &writer->maker;
    value *ordered =
        tslt_pickle_make_call(maker, tslt_torch_global(writer, "collections.OrderedDict"),
                              tslt_pickle_make_list(maker, TSLT_PICKLE_TUPLE, NULL, 0));
    if (!maker->failed) {
        ordered->object->entries = entries;
        ordered->object->state = attributes;
    }
    return ordered;
}

static const value *make_lengths(tslt_pickle_maker *maker, const int64_t *lengths, size_t count) {
    const value *items[TSLT_MAX_RANK];
    for (size_t i = 0; i < count; i++)
        items[i] = tslt_pickle_make_integer(maker, lengths[i]);
    return tslt_pickle_make_list(maker, TSLT_PICKLE_TUPLE, items, count);
}

static const value *add_elements(tslt_torch_writer *writer, const tslt_torch_type *type,
                                 tslt_blob bytes) {
    return tslt_torch_add_storage(
        writer, tslt_torch_global(writer, type->storage ? type->storage : TSLT_TORCH_UNTYPED),
        make_words(writer, "cpu"), type->storage ? bytes.size / type->width : bytes.size, bytes);
}

/* A row-major view of the whole of a storage. */
static value *make_view(tslt_torch_writer *writer, const tslt_torch_type *type,
                        const value *storage, size_t rank, const int64_t *shape,
                        bool requires_grad) {
    tslt_pickle_maker *maker = &writer->maker;
    int64_t strides[TSLT_MAX_RANK] = {0};
    tslt_strides_row_major(shape, rank, 1, strides);
    value *arguments = TSLT_PICKLE_TUPLE_OF(
        maker, storage, tslt_pickle_make_integer(maker, 0), make_lengths(maker, shape, rank),
        make_lengths(maker, strides, rank), tslt_pickle_make_bool(maker, requires_grad),
        tslt_torch_make_ordered(writer, NULL, NULL));
    if (!type->storage)
        tslt_pickle_append(maker, arguments, tslt_torch_global(writer, type->name));
    const char *function =
        type->storage ? "torch._utils._rebuild_tensor_v2" : "torch._utils._rebuild_tensor_v3";
    return tslt_pickle_make_call(maker, tslt_torch_global(writer, function), arguments);
}

static value *make_array(tslt_torch_writer *writer, tslt_dtype dtype, size_t rank,
                         const int64_t *shape, tslt_blob bytes) {
    const tslt_torch_type *type = tslt_torch_type_of_dtype(dtype);
    return make_view(writer, type, add_elements(writer, type, bytes), rank, shape, false);
}

static value *make_call_of(tslt_torch_writer *writer, const char *function, const value *argument) {
    return tslt_pickle_make_call(&writer->maker, tslt_torch_global(writer, function),
                                 TSLT_PICKLE_TUPLE_OF(&writer->maker, argument));
}

static tslt_status make_sparse(tslt_torch_writer *writer, const tslt_tensor *tensor, value **out,
                               tslt_error *error) {
    static const char *const layouts[] = {[TSLT_COO] = "torch.sparse_coo",
                                          [TSLT_CSR] = "torch.sparse_csr",
                                          [TSLT_CSC] = "torch.sparse_csc"};
    tslt_pickle_maker *maker = &writer->maker;
    TSLT_TRY(tslt_tensor_merged(maker->arena, tensor, &tensor, error));
    const tslt_sparse *sparse = tensor->sparse;
    bool is_coo = sparse->layout == TSLT_COO;
    int64_t shape[] = {tensor->rank, (int64_t)sparse->nnz};
    value *parts = tslt_pickle_make_list(maker, TSLT_PICKLE_TUPLE, NULL, 0);
    tslt_blob bytes, axes[TSLT_MAX_RANK];
    if (!is_coo) {
        TSLT_TRY(tslt_index_blob(maker->arena, sparse->indptr, 1, TSLT_INT64, &bytes, error));
        int64_t count = (int64_t)sparse->indptr->count;
        tslt_pickle_append(maker, parts, make_array(writer, TSLT_INT64, 1, &count, bytes));
    }
    size_t count = tslt_sparse_indices_count(sparse->layout, tensor->rank);
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(
            tslt_index_blob(maker->arena, &sparse->indices[i], 1, TSLT_INT64, &axes[i], error));
    TSLT_TRY(tslt_blob_join(maker->arena, axes, count, &bytes, error));
    tslt_pickle_append(maker, parts,
                       make_array(writer, TSLT_INT64, 1 + is_coo, &shape[!is_coo], bytes));
    bytes = tslt_blob_of_memory(sparse->values, sparse->values_size);
    tslt_pickle_append(maker, parts, make_array(writer, tensor->dtype, 1, &shape[1], bytes));
    tslt_pickle_append(
        maker, parts,
        make_call_of(writer, "torch.Size", make_lengths(maker, tensor->shape, tensor->rank)));
    if (is_coo)
        tslt_pickle_append(maker, parts, tslt_pickle_make_bool(maker, true)); /* coalesced */
    const value *layout = make_call_of(writer, "torch.serialization._get_layout",
                                       make_words(writer, layouts[sparse->layout]));
    *out = tslt_pickle_make_call(maker,
                                 tslt_torch_global(writer, "torch._utils._rebuild_sparse_tensor"),
                                 TSLT_PICKLE_TUPLE_OF(maker, layout, parts));
    return TSLT_OK;
}

tslt_status tslt_torch_make_tensor(tslt_torch_writer *writer, const tslt_tensor *tensor,
                                   bool requires_grad, value **out, tslt_error *error) {
    if (tensor->sparse)
        return make_sparse(writer, tensor, out, error);
    tslt_arena *arena = writer->maker.arena;
    const tslt_torch_type *type = tslt_torch_type_of_dtype(tensor->dtype);
    int64_t shape[TSLT_MAX_RANK] = {0};
    tslt_copy(shape, tensor->shape, tensor->rank * sizeof *shape);
    if (tensor->dtype == TSLT_FLOAT4_E2M1FN) {
        if (!tensor->rank || shape[tensor->rank - 1] % 2)
            return tslt_fail_refused(error,
                                     "torch holds float4_e2m1fn in pairs, and the last axis of %s "
                                     "is not even; --dtype float16 would cast it",
                                     tslt_quote(tensor->name).text);
        shape[tensor->rank - 1] /= 2;
    }
    tslt_string identity = tslt_torch_identity(arena, tensor);
    size_t untied = TSLT_ABSENT;
    size_t *tie = identity.size ? tslt_map_at(&writer->ties, arena, identity) : &untied;
    TSLT_NEED(identity.data && tie, error);
    if (*tie == TSLT_ABSENT) {
        TSLT_NEED(TSLT_PUSH(arena, writer->tied, add_elements(writer, type, tensor->bytes)), error);
        *tie = writer->tied.count - 1;
    }
    *out = make_view(writer, type, writer->tied.items[*tie], tensor->rank, shape, requires_grad);
    return TSLT_OK;
}

static tslt_status add_member(tslt_zip_writer *zip, const char *name, const char *text,
                              tslt_error *error) {
    return tslt_zip_add(zip, tslt_string_of(name), tslt_string_of(text), (tslt_blob){0}, error);
}

/* .format_version and the two beside it vouch for the layout of the old archive. */
static tslt_status copy_other_members(tslt_zip_writer *zip, const tslt_torch_container *kept,
                                      tslt_error *error) {
    static const char *const left[] = {"data.pkl", ".format_version", ".storage_alignment",
                                       ".data/serialization_id"};
    const tslt_zip_member *skipped[TSLT_COUNT(left)];
    for (size_t i = 0; i < TSLT_COUNT(left); i++)
        skipped[i] = tslt_torch_member(kept, left[i], TSLT_LITERAL(""));
    for (size_t i = 0; i < kept->zip.members.count; i++) {
        const tslt_zip_member *member = &kept->zip.members.items[i];
        size_t lead = tslt_min(kept->root.size, member->name.size);
        tslt_string name = {.data = member->name.data + lead, .size = member->name.size - lead};
        bool is_copied =
            tslt_torch_member(kept, "", name) == member && !tslt_string_starts(name, "data/");
        for (size_t k = 0; k < TSLT_COUNT(left); k++)
            is_copied &= member != skipped[k];
        if (!is_copied)
            continue;
        tslt_blob bytes;
        const tslt_check *check;
        name = tslt_arena_printf(zip->arena, FOLDER "%s", name.data);
        TSLT_NEED(name.data, error);
        TSLT_TRY(tslt_torch_member_bytes(zip->arena, kept, member, &bytes, &check, error));
        if (check)
            TSLT_TRY(tslt_check_run(check, error));
        TSLT_TRY(tslt_zip_add(zip, name, TSLT_LITERAL(""), bytes, error));
    }
    return TSLT_OK;
}

tslt_status tslt_torch_write_archive(tslt_torch_writer *writer, tslt_blob pickle,
                                     const tslt_torch_container *kept, tslt_output *output,
                                     tslt_error *error) {
    tslt_zip_writer zip = {.arena = output->arena, .sink = output->sink};
    TSLT_TRY(tslt_zip_add(&zip, TSLT_LITERAL(FOLDER "data.pkl"), TSLT_LITERAL(""), pickle, error));
    if (!kept)
        TSLT_TRY(add_member(&zip, FOLDER "byteorder", "little", error));
    for (size_t i = 0; i < writer->storages.count; i++) {
        tslt_string name = tslt_arena_printf(output->arena, FOLDER "data/%zu", i);
        TSLT_NEED(name.data, error);
        TSLT_TRY(tslt_zip_add(&zip, name, TSLT_LITERAL(""), writer->storages.items[i], error));
    }
    TSLT_TRY(kept ? copy_other_members(&zip, kept, error)
                  : add_member(&zip, FOLDER "version", "3\n", error));
    return tslt_zip_finish(&zip, error);
}

/* Makes one element of a typed value, and moves `*element` past it. */
static value *make_element(tslt_pickle_maker *maker, tslt_dtype dtype, const uint8_t **element) {
    if (dtype == TSLT_STRING)
        return tslt_pickle_make_text(maker, tslt_strings_next(element));
    const uint8_t *bytes = *element;
    *element += tslt_dtype_width(dtype);
    value made = {.kind = dtype == TSLT_BOOL ? TSLT_PICKLE_BOOL : TSLT_PICKLE_INTEGER};
    if (tslt_dtype_kind(dtype) == TSLT_KIND_FLOAT) {
        made.kind = TSLT_PICKLE_FLOAT;
        tslt_to_doubles(dtype, bytes, 1, &made.real);
    } else if (!tslt_cast_elements(dtype, bytes, TSLT_INT64, &made.integer, 1, false)) {
        /* A large uint64, after which the string's terminator is the sign byte. */
        made.kind = TSLT_PICKLE_BIG_INTEGER;
        made.text = (tslt_string){.data = (const char *)bytes, .size = sizeof(uint64_t)};
        made.text = tslt_arena_string(maker->arena, made.text);
        made.text.size++;
        maker->failed |= !made.text.data;
    }
    return tslt_pickle_make(maker, made);
}

tslt_status tslt_torch_make_plain(tslt_pickle_maker *maker, const tslt_contents *contents,
                                  size_t index, value **out, tslt_error *error) {
    const tslt_tensor *typed = contents->metadata_values ? contents->metadata_values[index] : NULL;
    if (!typed) {
        *out = tslt_pickle_make_text(maker, contents->metadata[index].value);
        return TSLT_OK;
    }
    tslt_blob bytes;
    const uint8_t *element;
    TSLT_TRY(tslt_tensor_bytes(typed, &bytes, error));
    TSLT_TRY(tslt_blob_hold(maker->arena, &bytes, &element, error));
    if (!typed->rank) {
        *out = make_element(maker, typed->dtype, &element);
        if (tslt_string_is(tslt_pickle_text(*out), "null"))
            *out = tslt_pickle_make(maker, (value){.kind = TSLT_PICKLE_NONE});
        return TSLT_OK;
    }
    value *list = tslt_pickle_make_list(maker, TSLT_PICKLE_LIST, NULL, 0);
    for (uint64_t i = 0; i < typed->count; i++)
        tslt_pickle_append(maker, list, make_element(maker, typed->dtype, &element));
    *out = list;
    return TSLT_OK;
}

static tslt_status make_attributes(tslt_torch_writer *writer, const tslt_contents *contents,
                                   const value **out, tslt_error *error) {
    tslt_pickle_maker *maker = &writer->maker;
    value *metadata = tslt_pickle_make_list(maker, TSLT_PICKLE_DICT, NULL, 0);
    for (size_t i = 0; i < contents->metadata_count; i++) {
        value *item;
        TSLT_TRY(tslt_torch_make_plain(maker, contents, i, &item, error));
        tslt_pickle_append(maker, metadata,
                           tslt_pickle_make_text(maker, contents->metadata[i].key));
        tslt_pickle_append(maker, metadata, item);
    }
    const value *attribute[] = {make_words(writer, TSLT_TORCH_METADATA), metadata};
    *out = contents->metadata_count ? tslt_pickle_make_list(maker, TSLT_PICKLE_DICT, attribute, 2)
                                    : NULL;
    return TSLT_OK;
}

static tslt_status write_state_dict(const tslt_contents *contents, tslt_output *output,
                                    tslt_error *error) {
    tslt_torch_writer writer = {.maker.arena = output->arena};
    tslt_pickle_maker *maker = &writer.maker;
    value *entries = tslt_pickle_make_list(maker, TSLT_PICKLE_DICT, NULL, 0), *call;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        TSLT_TRY(tslt_torch_make_tensor(&writer, contents->tensors[i], false, &call, error));
        tslt_pickle_append(maker, entries,
                           tslt_pickle_make_text(maker, contents->tensors[i]->name));
        tslt_pickle_append(maker, entries, call);
    }
    const value *attributes;
    tslt_blob pickle;
    TSLT_TRY(make_attributes(&writer, contents, &attributes, error));
    TSLT_TRY(tslt_pickle_write(maker, tslt_torch_make_ordered(&writer, entries, attributes), 2,
                               NULL, NULL, &pickle, error));
    return tslt_torch_write_archive(&writer, pickle, NULL, output, error);
}

tslt_status tslt_torch_write(const tslt_contents *contents, const tslt_options *options,
                             tslt_output *output, tslt_error *error) {
    (void)options;
    return tslt_torch_keeps_nesting(contents) ? tslt_torch_rewrite(contents, output, error)
                                              : write_state_dict(contents, output, error);
}
