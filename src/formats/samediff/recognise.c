/* A graph has no magic number and no version, so its structure must tell. */
#include "base/text.h"
#include "formats/samediff/parts.h"
#include "wire/flatbuffers/verify.h"

static bool is_sdnb(const tslt_source *source) {
    return tslt_string_starts(source->head, "SDNB");
}

static bool peek(const tslt_source *source, int64_t offset, size_t size, void *out) {
    return offset >= 0 && tslt_source_read(source, (uint64_t)offset, size, out, NULL) == TSLT_OK;
}

/* Looks for a small root table whose variables or nodes are an aligned offset. */
tslt_match tslt_samediff_probe(const tslt_source *source) {
    if (is_sdnb(source))
        return TSLT_MATCH_CERTAIN;
    uint32_t root, list;
    int32_t to_vtable;
    uint16_t vtable[5]; /* its size, the table's, and the slots up to `nodes` */
    if (!peek(source, 0, 4, &root) || root < 4 || root % 4 || !peek(source, root, 4, &to_vtable) ||
        !peek(source, (int64_t)root - to_vtable, sizeof vtable, vtable))
        return TSLT_MATCH_POSSIBLE;
    uint16_t place = vtable[3] || vtable[0] < sizeof vtable ? vtable[3] : vtable[4];
    bool fits = vtable[0] >= 8 && vtable[0] <= 64 && vtable[0] % 2 == 0 && vtable[1] <= 256 &&
                place >= 4 && place % 4 == 0 && place + 4 <= vtable[1] &&
                peek(source, (int64_t)root + place, 4, &list) && list && list % 4 == 0;
    return fits ? TSLT_MATCH_LIKELY : TSLT_MATCH_POSSIBLE;
}

/* As much of the 2018 layout as tells it apart: a variable had its array where it now has its
 * shape, and its device where it now has its array. */
enum {
    OLD_NDARRAY = 3,
    OLD_DEVICE,
    OLD_SLOTS
};
static const tslt_flat_field old_variable_fields[OLD_SLOTS] = {
    {"id", TSLT_FLAT_TABLE, 4, .type = &tslt_samediff_int_pair_descriptor},
    {"name", TSLT_FLAT_STRING, 4},
    {"shape", TSLT_FLAT_SIGNED, 4, .is_vector = true},
    {"ndarray", TSLT_FLAT_TABLE, 4, .type = &tslt_samediff_array_descriptor},
    {"device", TSLT_FLAT_SIGNED, 4},
};
static const tslt_flat_type old_variable = {"FlatVariable", old_variable_fields, OLD_SLOTS};
static const tslt_flat_field old_graph_fields[] = {
    {"id", TSLT_FLAT_SIGNED, 8},
    {"variables", TSLT_FLAT_TABLE, 4, .is_vector = true, .type = &old_variable},
};
static const tslt_flat_type old_graph = {"FlatGraph", old_graph_fields, 2};

static bool is_from_2018(const tslt_flat_input *input) {
    const tslt_samediff_graph *graph;
    if (tslt_flat_verify(&old_graph, input, &graph, NULL) != TSLT_OK)
        return false;
    const void *variable = tslt_samediff_graph_variables(graph, 0);
    return variable && tslt_flat_require_known(&old_variable, variable, NULL) == TSLT_OK &&
           (tslt_samediff_array_has_shape(
                tslt_flat_follow(tslt_flat_place(variable, OLD_NDARRAY))) ||
            tslt_flat_int32(tslt_flat_place(variable, OLD_DEVICE), 0) == -1);
}

/* Snapshots of ND4J from 2025 keep strings where M2.1 has these two lists of tables. */
static void suggest_snapshot(tslt_error *error) {
    tslt_string path = tslt_string_of(error->path);
    if (!tslt_string_starts(path, "outputs[") && !tslt_string_starts(path, "sequenceItems["))
        return;
    tslt_error caught = *error;
    tslt_error_set(error, caught.status, caught.code, caught.offset,
                   "%s, or the file is from an ND4J after 1.0.0-M2.1, whose layout is not read",
                   caught.cause);
    tslt_error_locate(error, NULL, tslt_string_of(caught.path), TSLT_NO_OFFSET);
}

tslt_status tslt_samediff_recognise(const tslt_source *source, unsigned flags,
                                    const tslt_samediff_graph **out, tslt_error *error) {
    if (is_sdnb(source))
        return tslt_fail_unsupported(error, "this is a SameDiff .sdnb file, which tenslate does "
                                            "not read; save the graph as .fb with ND4J 1.0.0-M2.1");
    tslt_flat_input input = {.data = tslt_blob_of_source(source, 0, source->size).data,
                             .size = source->size,
                             .source = source};
    if (is_from_2018(&input))
        return tslt_fail_unsupported(error, "this SameDiff graph has the 2018 layout (ND4J "
                                            "1.0.0-beta), which tenslate does not read");
    input.flags = flags;
    tslt_status status = tslt_flat_verify(&tslt_samediff_graph_descriptor, &input, out, error);
    if (status == TSLT_ERROR_INVALID && error)
        suggest_snapshot(error);
    return status;
}
