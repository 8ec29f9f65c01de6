/* Which tensors --quantize changes, and into what. For a language model the choices are those of
 * llama-quantize, so that a scheme's name means the same size and quality in both. */
#include "base/context.h"
#include "base/number.h"
#include "base/text.h"
#include "file/metadata.h"
#include "formats/gguf/gguf.h"
#include "tensor/encodings/catalogue.h"
#include "tensor/encodings/quantisation.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define FILE_TYPE "general.file_type"
#define ENCODING(name) (&tslt_encoding_##name)

typedef struct scheme {
    const char *name;
    const tslt_encoding *encoding;
    const tslt_encoding *fallback; /* for rows that are not whole blocks of `encoding` */
    uint32_t label;                /* for FILE_TYPE */
    bool is_mix;                   /* the tensors that matter most get more bits */
} scheme;

#define SCHEME(id, ...)                                                                            \
    { .name = #id, __VA_ARGS__ }

static const scheme schemes[] = {
    SCHEME(q8_0, .encoding = ENCODING(q8_0), .label = 7),
    SCHEME(q6_k, .encoding = ENCODING(q6_k), .fallback = ENCODING(q8_0), .label = 18),
    SCHEME(q5_k, .encoding = ENCODING(q5_k), .fallback = ENCODING(q5_1), .label = 16),
    SCHEME(q5_k_m, .encoding = ENCODING(q5_k), .label = 17, .is_mix = true),
    SCHEME(q5_1, .encoding = ENCODING(q5_1), .label = 9),
    SCHEME(q5_0, .encoding = ENCODING(q5_0), .label = 8),
    SCHEME(q4_k, .encoding = ENCODING(q4_k), .fallback = ENCODING(q5_0), .label = 14),
    SCHEME(q4_k_m, .encoding = ENCODING(q4_k), .label = 15, .is_mix = true),
    SCHEME(q4_1, .encoding = ENCODING(q4_1), .label = 3),
    SCHEME(q4_0, .encoding = ENCODING(q4_0), .label = 2),
    SCHEME(q3_k, .encoding = ENCODING(q3_k), .fallback = ENCODING(q4_0), .label = 11),
    SCHEME(q2_k, .encoding = ENCODING(q2_k), .fallback = ENCODING(q4_0), .label = 10),
};

/* What the choices depend on. */
typedef struct model {
    bool is_llama_cpp; /* the keys describe a network that llama.cpp builds */
    bool is_falcon, is_70b, has_8_experts, has_output;
    uint64_t layer_count;
    TSLT_LIST(uint64_t)
    value_layers; /* the layer of each projection of attention's values, sorted */
} model;

static bool contains(tslt_string name, const char *part) {
    return name.size && memmem(name.data, name.size, part, strlen(part));
}

static bool is_for_llama_cpp(const tslt_file *metadata) {
    for (size_t i = 0; i < metadata->metadata.count; i++)
        if (tslt_string_ends(metadata->metadata.items[i].key, ".block_count"))
            return true;
    return false;
}

/* These go to operations that take only plain floats, or are small and easily harmed. */
static bool stays_plain(tslt_string name) {
    static const char *const parts[] = {
        "_norm.weight",
        "ffn_gate_inp.weight",
        "position_embd",
        "token_types.weight",
        "altup",
        "laurel",
        "per_layer_model_proj",
        "ssm_conv1d",
        "shortconv.conv.weight",
        "attn_rel_b.weight",
        "time_mix_first.",
        "time_mix_w0.",
        "time_mix_w1.",
        "time_mix_w2.",
        "time_mix_v0.",
        "time_mix_v1.",
        "time_mix_v2.",
        "time_mix_a0.",
        "time_mix_a1.",
        "time_mix_a2.",
        "time_mix_g1.",
        "time_mix_g2.",
        "time_mix_decay_w",
        "time_mix_lerp_fused.",
        "sam.pos_embd",
        "sam.neck.",
        "sam.net_",
        ".rel_pos",
        ".patch_embd",
        ".patch_merger",
    };
    for (size_t i = 0; i < TSLT_COUNT(parts); i++)
        if (contains(name, parts[i]))
            return true;
    return false;
}

static bool is_matrix_of_weights(const tslt_tensor *tensor, bool is_llama_cpp) {
    bool has_rows = tensor->rank && tensor->count > (uint64_t)tensor->shape[tensor->rank - 1];
    return has_rows && tslt_dtype_kind(tensor->dtype) == TSLT_KIND_FLOAT &&
           !stays_plain(tensor->name) &&
           (!is_llama_cpp || tslt_string_ends(tensor->name, "weight"));
}

tslt_status tslt_gguf_exempt(const tslt_file *file, const tslt_options *options,
                             tslt_exemption *exemptions, tslt_error *error) {
    (void)error;
    if (options->dtype == TSLT_FLOAT32 || !is_for_llama_cpp(file))
        return TSLT_OK;
    size_t count = 0;
    for (size_t i = 0; i < file->tensors.count; i++)
        if (!exemptions[i].from_dtype && !is_matrix_of_weights(file->tensors.items[i], true)) {
            exemptions[i].from_dtype = true;
            count++;
        }
    if (count)
        tslt_note("norms, biases and the like keep their type, which llama.cpp needs: %zu tensor%s",
                  count, count == 1 ? "" : "s");
    return TSLT_OK;
}

/* N in "blk.N.", which may follow a prefix, or 0. */
static uint64_t layer_of(tslt_string name) {
    const char *block = name.size ? memmem(name.data, name.size, "blk.", 4) : NULL;
    uint64_t layer;
    return block && tslt_parse_u64(block + 4, name.data + name.size, &layer) ? layer : 0;
}

static bool projects_values(tslt_string name) {
    return contains(name, "attn_v.weight") || contains(name, "attn_qkv.weight") ||
           contains(name, "attn_kv_b.weight");
}

static int by_number(const void *first, const void *second) {
    uint64_t a = tslt_load_u64(first), b = tslt_load_u64(second);
    return (a > b) - (a < b);
}

/* The value of "ARCHITECTURE.suffix", or 0. */
static uint64_t setting(const tslt_file *metadata, tslt_string architecture, const char *suffix) {
    tslt_phrase key;
    snprintf(key.text, sizeof key.text, "%.*s.%s", (int)tslt_min(architecture.size, 128),
             architecture.size ? architecture.data : "", suffix);
    return tslt_gguf_integer(metadata, tslt_string_of(key.text), 0);
}

static tslt_status describe_model(const tslt_contents *contents, const tslt_file *metadata,
                                  model *out, tslt_error *error) {
    tslt_string name = tslt_file_metadata_text(metadata, TSLT_LITERAL(TSLT_GGUF_ARCHITECTURE));
    uint64_t layers = setting(metadata, name, "block_count");
    *out = (model){.is_llama_cpp = is_for_llama_cpp(metadata),
                   .is_falcon = tslt_string_is(name, "falcon"),
                   .is_70b = layers == 80 && setting(metadata, name, "attention.head_count_kv") <
                                                 setting(metadata, name, "attention.head_count"),
                   .has_8_experts = setting(metadata, name, "expert_count") == 8,
                   .layer_count = layers};
    for (size_t i = 0; i < contents->tensor_count; i++) {
        tslt_string tensor = contents->tensors[i]->name;
        out->has_output |= tslt_string_is(tensor, "output.weight");
        out->layer_count = layers ? layers : tslt_max(out->layer_count, layer_of(tensor) + 1);
        if (projects_values(tensor))
            TSLT_NEED(TSLT_PUSH(metadata->arena, out->value_layers, layer_of(tensor)), error);
    }
    if (out->value_layers.count)
        qsort(out->value_layers.items, out->value_layers.count, sizeof(uint64_t), by_number);
    return TSLT_OK;
}

/* The first and the last eighth of the layers, and each third one between. */
static bool matters_most(uint64_t index, uint64_t count) {
    return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

static const tslt_encoding *choose_for_values(const model *m, const tslt_encoding *usual,
                                              uint64_t layer) {
    const uint64_t *found =
        bsearch(&layer, m->value_layers.items, m->value_layers.count, sizeof layer, by_number);
    if (m->has_8_experts)
        return ENCODING(q8_0);
    if (matters_most((uint64_t)(found - m->value_layers.items), m->value_layers.count))
        return ENCODING(q6_k);
    return m->is_70b && !m->is_falcon ? ENCODING(q5_k) : usual;
}

static const tslt_encoding *choose_in_mix(const model *m, const tslt_encoding *usual,
                                          tslt_string name) {
    uint64_t layer = layer_of(name);
    if (projects_values(name))
        return choose_for_values(m, usual, layer);
    if (m->has_8_experts && contains(name, "attn_k.weight"))
        return ENCODING(q8_0);
    if (m->has_8_experts && contains(name, "attn_output.weight"))
        return ENCODING(q5_k);
    if (!contains(name, "ffn_down") || !matters_most(layer, m->layer_count))
        return usual;
    bool is_modest = m->is_falcon && usual == ENCODING(q4_k) && layer >= m->layer_count / 16;
    return is_modest ? ENCODING(q5_k) : ENCODING(q6_k);
}

static const tslt_encoding *choose(const model *m, const scheme *asked, const tslt_tensor *tensor) {
    /* Without an output layer of its own, a model uses its embeddings as that. */
    bool is_output =
        tslt_string_is(tensor->name, m->has_output ? "output.weight" : "token_embd.weight");
    if (is_output && (m->is_llama_cpp || asked->is_mix))
        return m->is_falcon || asked->encoding == ENCODING(q8_0) ? ENCODING(q8_0) : ENCODING(q6_k);
    return asked->is_mix ? choose_in_mix(m, asked->encoding, tensor->name) : asked->encoding;
}

/* NULL if the rows are not whole blocks of any encoding. */
static const tslt_encoding *that_fits(const tslt_encoding *wanted, const tslt_tensor *tensor) {
    if (tslt_encoding_suits(wanted, tensor))
        return wanted;
    const scheme *row = schemes;
    while (row->encoding != wanted)
        row++;
    return row->fallback && tslt_encoding_suits(row->fallback, tensor) ? row->fallback : NULL;
}

static tslt_status find_scheme(const char *name, const scheme **out, tslt_error *error) {
    tslt_phrase names = {0};
    char *end = names.text;
    for (*out = schemes; *out < schemes + TSLT_COUNT(schemes); ++*out) {
        if (strcasecmp((*out)->name, name) == 0)
            return TSLT_OK;
        end = stpcpy(stpcpy(end, *out == schemes ? "" : ", "), (*out)->name);
    }
    return tslt_fail_argument(error, "--quantize: %s is not a scheme for gguf; choose from %s",
                              tslt_quote(tslt_string_of(name)).text, names.text);
}

typedef struct counts {
    size_t chosen, misfits, requantised;
} counts;

static tslt_status quantize_tensor(const tslt_options *options, const model *m, const scheme *asked,
                                   const tslt_tensor **tensor, counts *seen, tslt_error *error) {
    tslt_arena *arena = options->quantisation->arena;
    const tslt_encoding *wanted = choose(m, asked, *tensor), *encoding = that_fits(wanted, *tensor);
    const tslt_encoded *before = tslt_tensor_encoded(*tensor);
    seen->chosen += encoding != NULL;
    seen->misfits += encoding != wanted;
    if (!encoding)
        return m->is_llama_cpp
                   ? tslt_tensor_cast_in(arena, *tensor, TSLT_FLOAT16, false, tensor, error)
                   : TSLT_OK;
    if (before && before->encoding == encoding)
        return TSLT_OK;
    seen->requantised += before != NULL;
    return tslt_tensor_encode(options->quantisation, *tensor, encoding, tensor, error);
}

static tslt_status set_u32(tslt_file *metadata, const char *key, uint32_t value,
                           tslt_error *error) {
    return tslt_file_set_metadata_scalar(metadata, tslt_string_of(key), TSLT_UINT32, &value, error);
}

tslt_status tslt_gguf_quantize(const tslt_contents *contents, const tslt_options *options,
                               const tslt_tensor **tensors, tslt_file *metadata,
                               tslt_error *error) {
    const scheme *asked;
    model m;
    counts seen = {0};
    TSLT_TRY(find_scheme(options->quantize, &asked, error));
    TSLT_TRY(describe_model(contents, metadata, &m, error));
    for (size_t i = 0; i < contents->tensor_count; i++)
        if (!(contents->kept && contents->kept[i]) &&
            is_matrix_of_weights(tensors[i], m.is_llama_cpp))
            TSLT_TRY(quantize_tensor(options, &m, asked, &tensors[i], &seen, error));
    if (!seen.chosen)
        return tslt_fail_argument(error, "--quantize matches nothing: there is no matrix of float "
                                         "weights whose rows are a multiple of 32 long");
    if (seen.misfits)
        tslt_note("rows that are not whole blocks get a type with more bits: %zu tensor%s",
                  seen.misfits, seen.misfits == 1 ? "" : "s");
    if (!options->quantisation->tensors.count || seen.requantised)
        tslt_note("the input is already quantised, and the errors of two roundings add up; "
                  "start from the original weights where you can");
    TSLT_TRY(set_u32(metadata, TSLT_GGUF_BLOCK_VERSION, TSLT_GGUF_NEWEST_BLOCKS, error));
    return set_u32(metadata, FILE_TYPE, asked->label, error);
}

tslt_status tslt_gguf_label_cast(tslt_dtype dtype, tslt_file *metadata, tslt_error *error) {
    bool has_label = dtype == TSLT_FLOAT32 || dtype == TSLT_FLOAT16 || dtype == TSLT_BFLOAT16;
    if (!has_label || !tslt_file_metadata_text(metadata, TSLT_LITERAL(FILE_TYPE)).data)
        return TSLT_OK;
    return set_u32(metadata, FILE_TYPE, dtype == TSLT_BFLOAT16 ? 32 : dtype == TSLT_FLOAT16, error);
}
