#include "formats/onnx/sniff.h"

#include "graph/elements.h"
#include "wire/protobuf/wire.h"

#define MOST_FIELDS 80 /* the most dims, and a few more */
#define LONGEST_HEAD 20

#define FIELDS(first, last) ((TSLT_BIT(last) << 1) - TSLT_BIT(first))
#define MODEL_NUMBERS (TSLT_BIT(1) | TSLT_BIT(5))
#define MODEL_BYTES                                                                                \
    (FIELDS(2, 4) | FIELDS(6, 8) | TSLT_BIT(14) | TSLT_BIT(20) | TSLT_BIT(25) | TSLT_BIT(26))
#define TENSOR_NUMBERS (FIELDS(1, 2) | FIELDS(4, 5) | TSLT_BIT(7) | FIELDS(10, 11) | TSLT_BIT(14))
#define TENSOR_BYTES (TSLT_BIT(1) | FIELDS(3, 13) | TSLT_BIT(16))

typedef struct span {
    uint64_t start, end;
} span;

/* The fields at the start of a message. Bit 31 stands for every number past 30. */
typedef struct outline {
    uint32_t numbers; /* a bit for each field that is a number */
    uint32_t bytes;   /* and for each that has a length */
    uint64_t kind;    /* field 2 as a varint: the type of a tensor, or of what a container holds */
    span first, last; /* the contents of field 1, and of the last field that has a length */
    span third, fifth;
    bool sound; /* nothing malformed, and nothing cut short */
} outline;

/* Moves `rest` past one field, or gives false. */
static bool add_field(outline *seen, const tslt_source *source, span *rest) {
    uint8_t head[LONGEST_HEAD];
    size_t size = tslt_min(sizeof head, rest->end - rest->start);
    if (tslt_source_read(source, rest->start, size, head, NULL) != TSLT_OK)
        return false;
    const uint8_t *at = head;
    uint64_t tag, value = 0;
    if (!(at = tslt_pb_read_varint(at, head + size, &tag)) || tag < 8)
        return false;
    unsigned wire_type = tag & 7, number = tslt_min(tag >> 3, 31);
    if (wire_type == 3 || wire_type == 4 || wire_type > 5)
        return false;
    *(wire_type == 2 ? &seen->bytes : &seen->numbers) |= TSLT_BIT(number);
    if (wire_type % 2 == 0 && !(at = tslt_pb_read_varint(at, head + size, &value)))
        return false;
    rest->start += (uint64_t)(at - head);
    uint64_t skipped = wire_type == 0 ? 0 : wire_type == 1 ? 8 : wire_type == 2 ? value : 4;
    if (!tslt_range_fits(rest->start, skipped, rest->end))
        return false;
    if (wire_type == 0 && number == 2)
        seen->kind = value;
    if (wire_type == 2)
        *(number == 1 ? &seen->first : &seen->last) = (span){rest->start, rest->start + skipped};
    if (wire_type == 2 && (number == 3 || number == 5))
        *(number == 3 ? &seen->third : &seen->fifth) = seen->last;
    rest->start += skipped;
    return true;
}

static outline outline_of(const tslt_source *source, span rest) {
    outline seen = {.sound = true};
    for (int i = 0; i < MOST_FIELDS && seen.sound && rest.start < rest.end; i++)
        seen.sound = add_field(&seen, source, &rest);
    return seen;
}

static bool has_only(const outline *seen, uint32_t numbers, uint32_t bytes) {
    return !(seen->numbers & ~numbers) && !(seen->bytes & ~bytes);
}

tslt_match tslt_onnx_probe_model(const tslt_source *source) {
    outline seen = outline_of(source, (span){0, source->size});
    bool started = seen.numbers & TSLT_BIT(1), has_graph = seen.bytes & TSLT_BIT(7);
    bool familiar = has_only(&seen, MODEL_NUMBERS, MODEL_BYTES);
    if (seen.numbers & TSLT_BIT(2))
        return TSLT_MATCH_NONE;
    if (started && has_graph && (seen.sound || familiar))
        return TSLT_MATCH_LIKELY;
    return started || (familiar && has_graph) ? TSLT_MATCH_POSSIBLE : TSLT_MATCH_NONE;
}

static bool is_container(const outline *seen) {
    return seen->numbers & TSLT_BIT(2) && has_only(seen, FIELDS(2, 3), TSLT_BIT(1) | FIELDS(3, 7));
}

static bool holds_container(const tslt_source *source, const outline *outer) {
    outline inner = outline_of(source, outer->last);
    return inner.sound && is_container(&inner);
}

/* Field 1 is a container's name, or the packed dims of a tensor. An empty tensor's hold a zero. */
static bool has_zero_dim(const tslt_source *source, const outline *seen) {
    uint8_t dims[TSLT_MAX_RANK];
    size_t size = tslt_min(sizeof dims, seen->first.end - seen->first.start);
    return tslt_source_read(source, seen->first.start, size, dims, NULL) == TSLT_OK &&
           memchr(dims, 0, size);
}

/* Field 5 is a message in a container. In a scalar it is int32_data, and one varint is no message.
 */
static bool has_lone_int32(const tslt_source *source, const outline *seen) {
    return seen->fifth.end - seen->fifth.start <= TSLT_PB_MAX_VARINT &&
           !outline_of(source, seen->fifth).sound;
}

static tslt_onnx_part classify(const tslt_source *source, const outline *seen) {
    if (seen->bytes & TSLT_BIT(1) && !(seen->numbers & FIELDS(1, 2)) &&
        (seen->numbers | seen->bytes) & FIELDS(2, 3))
        return TSLT_ONNX_PART_SPARSE;
    /* Field 3 of a tensor is its segment, which holds only numbers. */
    if (seen->kind == TSLT_ONNX_SEQUENCE_TENSOR && outline_of(source, seen->third).bytes)
        return TSLT_ONNX_PART_SEQUENCE;
    if (!is_container(seen) || has_lone_int32(source, seen))
        return TSLT_ONNX_PART_TENSOR;
    uint32_t payload = (seen->numbers | seen->bytes) & FIELDS(3, 7);
    /* A map's keys may be all that was seen, and no tensor has such fields. */
    bool has_keys = seen->numbers & TSLT_BIT(3) ||
                    (seen->kind == TSLT_ONNX_TENSOR_STRING && payload == TSLT_BIT(4));
    if (has_keys || (payload & TSLT_BIT(5) && payload != TSLT_BIT(5)))
        return TSLT_ONNX_PART_MAP;
    /* Field 5 alone may also be int32_data. */
    if (payload == TSLT_BIT(5) && !holds_container(source, seen))
        return TSLT_ONNX_PART_TENSOR;
    if (payload == TSLT_BIT(5) && seen->kind != TSLT_ONNX_SEQUENCE_SEQUENCE)
        return TSLT_ONNX_PART_MAP;
    if (seen->kind > TSLT_ONNX_SEQUENCE_OPTIONAL ||
        (payload ? payload != TSLT_BIT(seen->kind + 2) : has_zero_dim(source, seen)))
        return TSLT_ONNX_PART_TENSOR;
    return seen->kind ? TSLT_ONNX_PART_SEQUENCE : TSLT_ONNX_PART_OPTIONAL;
}

tslt_onnx_part tslt_onnx_sniff_value(const tslt_source *source) {
    outline seen = outline_of(source, (span){0, source->size});
    return classify(source, &seen);
}

/* Nothing else is a whole run of a tensor's fields, with a valid type and a name or raw data. */
static bool is_plain_tensor(const outline *seen) {
    return seen->sound && has_only(seen, TENSOR_NUMBERS, TENSOR_BYTES) && seen->kind &&
           seen->kind <= TSLT_ONNX_TENSOR_FLOAT6E3M2 && seen->bytes & FIELDS(8, 9);
}

tslt_match tslt_onnx_probe_value(const tslt_source *source) {
    outline seen = outline_of(source, (span){0, source->size});
    if (classify(source, &seen) == TSLT_ONNX_PART_SPARSE) {
        if (!has_only(&seen, TSLT_BIT(3), FIELDS(1, 3)))
            return TSLT_MATCH_NONE;
        outline values = outline_of(source, seen.first);
        return values.sound && values.kind ? TSLT_MATCH_LIKELY : TSLT_MATCH_POSSIBLE;
    }
    if (is_plain_tensor(&seen))
        return TSLT_MATCH_CERTAIN;

    bool familiar = has_only(&seen, TENSOR_NUMBERS | TSLT_BIT(3), TENSOR_BYTES);
    bool typed = seen.numbers & TSLT_BIT(2) && seen.kind <= TSLT_ONNX_TENSOR_FLOAT6E3M2;
    if (typed && ((seen.sound && seen.kind) || (familiar && seen.bytes)))
        return TSLT_MATCH_LIKELY;
    return familiar && (seen.numbers | seen.bytes) & FIELDS(1, 2) ? TSLT_MATCH_POSSIBLE
                                                                  : TSLT_MATCH_NONE;
}
