/* The stage of a plan for scaled float8 checkpoints, whose weights mean nothing without the tensors
 * of scales beside them. --dequantize applies those, and --dtype may not part the two. */
#include "base/context.h"
#include "base/number.h"
#include "base/text.h"
#include "file/folder/config.h"
#include "file/folder/folder.h"
#include "jobs/plan.h"
#include "tensor/scaled.h"

#include <errno.h>

/* Blocks below this size are not in use, so a smaller power of two is no better a guess than any.
 */
#define SMALLEST_USUAL_BLOCK 16

/* What follows a weight's name, or takes the place of its last word, "weight". */
static const char *const scale_names[] = {"_scale_inv", "_scale",         ".scale_weight",
                                          ".scale",     ".qscale_weight", NULL};
/* These serve only to compute in float8. */
static const char *const leftover_names[] = {
    ".input_scale",  ".input_scale_ub", ".scale_input", ".activation_scale",
    ".output_scale", ".qscale_act",     ".comfy_quant", NULL};
static const char *const leftover_endings[] = {".k_scale", ".v_scale", ".kv_scale", "scaled_fp8"};

typedef struct stage {
    tslt_plan *plan;
    tslt_buffer name;
    uint64_t configured[2]; /* the block of config.json, or zeros */
} stage;

static bool is_float8(tslt_dtype dtype) {
    return tslt_dtype_kind(dtype) == TSLT_KIND_FLOAT && tslt_dtype_bits(dtype) == 8 &&
           dtype != TSLT_FLOAT8_E8M0FNU;
}

static size_t find_beside(stage *self, tslt_string weight, const char *suffix) {
    if (*suffix == '.' && !tslt_string_ends(weight, ".weight") && !tslt_string_is(weight, "weight"))
        return TSLT_ABSENT;
    size_t replaces = *suffix == '.';
    self->name.size = 0;
    tslt_buffer_append(&self->name, weight.data, weight.size - replaces * strlen("weight"));
    tslt_buffer_text(&self->name, suffix + replaces);
    return tslt_map_get(&self->plan->file->tensor_names, tslt_buffer_string(&self->name));
}

/* The entry of a float8 weight's scales, or NULL. */
static tslt_plan_entry *scales_of(stage *self, size_t index) {
    const tslt_tensor *weight = self->plan->file->tensors.items[index];
    for (const char *const *suffix = scale_names; is_float8(weight->dtype) && *suffix; suffix++) {
        size_t found = find_beside(self, weight->name, *suffix);
        if (found != TSLT_ABSENT)
            return &self->plan->entries[found];
    }
    return NULL;
}

/* ---- Which scale serves which element ---- */

static void read_block(tslt_string config, const char *key, uint64_t out[2]) {
    const char *end = config.data + config.size;
    const char *at = config.size ? memmem(config.data, config.size, key, strlen(key)) : NULL;
    uint64_t lengths[2];
    at = at ? at + strlen(key) : NULL;
    for (size_t axis = 0; at && axis < 2; axis++) {
        while (at < end && strchr(":[, \t\r\n", *at))
            at++;
        at = tslt_parse_u64(at, end, &lengths[axis]);
    }
    if (at)
        memcpy(out, lengths, sizeof lengths);
}

static tslt_status read_config(stage *self, tslt_error *error) {
    const tslt_store *store = self->plan->file->store;
    tslt_input input = {0};
    tslt_string config;
    tslt_error caught;
    tslt_status status = store ? tslt_store_enter(store, self->plan->arena,
                                                  TSLT_LITERAL(TSLT_CONFIG_NAME), &input, &caught)
                               : TSLT_OK;
    bool is_absent =
        tslt_is_content_fault(status) || (status == TSLT_ERROR_SYSTEM && caught.os_error == ENOENT);
    if (status != TSLT_OK || !input.source)
        return is_absent ? TSLT_OK : tslt_pass(status, &caught, error);
    TSLT_TRY(tslt_config_hold(self->plan->arena, input.source, &config, error));
    read_block(config, "\"block_structure\"", self->configured);
    read_block(config, "\"weight_block_size\"", self->configured);
    return TSLT_OK;
}

/* The length that cuts an axis into `count` blocks, of which the last may be short; or 0. */
static uint64_t block_length(uint64_t length, uint64_t count, uint64_t configured) {
    if (count == 1 || count == length)
        return tslt_max(length / tslt_max(count, 1), 1);
    if (!count || count > length)
        return 0;
    if (configured && tslt_divide_up(length, configured) == count)
        return configured;
    uint64_t power = 1;
    while (tslt_divide_up(length, power) > count)
        power *= 2;
    bool power_fits = tslt_divide_up(length, power) == count;
    if (length % count == 0 && !(power_fits && power >= SMALLEST_USUAL_BLOCK))
        return length / count;
    return power_fits ? power : 0;
}

/* Scales of a lower rank stand for the first axes, one for each index. */
static bool find_blocks(const stage *self, const tslt_tensor *weight, const tslt_tensor *scales,
                        uint64_t *blocks) {
    if (scales->count != 1 && scales->rank > weight->rank)
        return false;
    for (size_t axis = 0; axis < weight->rank; axis++) {
        uint64_t length = (uint64_t)weight->shape[axis];
        uint64_t count =
            scales->count != 1 && axis < scales->rank ? (uint64_t)scales->shape[axis] : 1;
        size_t from_end = weight->rank - axis;
        blocks[axis] =
            block_length(length, count, from_end <= 2 ? self->configured[2 - from_end] : 0);
        if (!blocks[axis] || (scales->rank < weight->rank && count != 1 && count != length))
            return false;
    }
    return true;
}

/* ---- --dequantize ---- */

static tslt_status apply_scales(stage *self, tslt_arena *arena, tslt_plan_entry *entry,
                                const tslt_tensor *scales, tslt_error *error) {
    const tslt_tensor *weight = entry->tensor;
    uint64_t blocks[TSLT_MAX_RANK];
    bool is_usable = tslt_dtype_kind(scales->dtype) == TSLT_KIND_FLOAT &&
                     tslt_dtype_width(scales->dtype) && scales->layout == TSLT_DENSE &&
                     weight->layout == TSLT_DENSE;
    if (!scales->fault && !weight->fault &&
        !(is_usable && find_blocks(self, weight, scales, blocks)))
        return tslt_fail_refused(error, "%s is %s%s, which cannot be the scales of the shape %s",
                                 tslt_quote(scales->name).text, tslt_dtype_name(scales->dtype),
                                 tslt_shape_text(scales->shape, scales->rank).text,
                                 tslt_shape_text(weight->shape, weight->rank).text);
    TSLT_NEED(tslt_arena_hold(arena, weight->arena) && tslt_arena_hold(arena, scales->arena),
              error);
    return tslt_tensor_scaled(arena, weight, scales, blocks, &entry->tensor, error);
}

static void drop_leftovers(stage *self, tslt_string weight) {
    for (const char *const *suffix = leftover_names; *suffix; suffix++) {
        size_t found = find_beside(self, weight, *suffix);
        if (found != TSLT_ABSENT)
            self->plan->entries[found].left_out = true;
    }
}

/* What is left must be a plain model, since a folder's config.json will say that it is. */
static tslt_status finish_plain_model(const tslt_plan *plan, tslt_error *error) {
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        for (size_t i = 0; entry->tensor->count <= 2 && i < TSLT_COUNT(leftover_endings); i++)
            entry->left_out |= !entry->kept && tslt_string_ends(entry->name, leftover_endings[i]);
        bool is_scale = tslt_string_ends(entry->name, "weight_scale") ||
                        tslt_string_ends(entry->name, "weight_scale_inv");
        if (is_scale && !entry->left_out && (!entry->kept || plan->file->folder))
            return tslt_fail_refused(
                error, "%s would stay: --dequantize applies only the scales of float8 weights%s",
                tslt_quote(entry->name).text,
                entry->kept ? ", and a folder needs all applied" : "");
    }
    return TSLT_OK;
}

/* That of most other weights, which is the type that the model had before. */
static tslt_dtype usual_type(const tslt_plan *plan) {
    double counts[TSLT_DTYPE_COUNT] = {0};
    tslt_dtype most = TSLT_FLOAT32;
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_tensor *tensor = plan->file->tensors.items[i];
        if (!plan->entries[i].left_out && tslt_dtype_kind(tensor->dtype) == TSLT_KIND_FLOAT &&
            tslt_dtype_bits(tensor->dtype) > 8 &&
            (counts[tensor->dtype] += (double)tensor->count) > counts[most])
            most = tensor->dtype;
    }
    return most;
}

static tslt_status dequantize(stage *self, tslt_error *error) {
    tslt_plan *plan = self->plan;
    const tslt_tensor *const *stored = plan->file->tensors.items;
    /* Not the plan's own arena, for the reason given in casts.c. */
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena && tslt_arena_adopt(plan->arena, arena), error);
    TSLT_TRY(read_config(self, error));
    size_t applied = 0;
    for (size_t i = 0; i < plan->count; i++) {
        tslt_plan_entry *entry = &plan->entries[i], *scales = scales_of(self, i);
        if (!scales)
            continue;
        scales->kept |= entry->kept;
        if (entry->kept)
            continue;
        scales->left_out = true;
        drop_leftovers(self, stored[i]->name);
        if (!entry->left_out)
            TSLT_TRY(apply_scales(self, arena, entry, stored[scales - plan->entries], error));
        applied += !entry->left_out;
    }
    if (!applied)
        return tslt_fail_argument(error,
                                  "--dequantize matches nothing: no float8 weight has scales "
                                  "beside it (--dtype decodes a tensor of a GGUF file)");
    TSLT_TRY(finish_plain_model(plan, error));
    tslt_dtype dtype = usual_type(plan);
    for (size_t i = 0; tslt_dtype_kind(plan->options->dtype) != TSLT_KIND_FLOAT && i < plan->count;
         i++)
        if (plan->entries[i].tensor != stored[i])
            TSLT_TRY(tslt_tensor_cast_in(arena, plan->entries[i].tensor, dtype,
                                         plan->options->saturate, &plan->entries[i].tensor, error));
    return TSLT_OK;
}

/* ---- Without it ---- */

static tslt_status protect_scales(stage *self, tslt_error *error) {
    const tslt_options *options = self->plan->options;
    bool is_cast = tslt_dtype_kind(options->dtype) == TSLT_KIND_FLOAT;
    for (size_t i = 0; i < self->plan->count; i++) {
        const tslt_plan_entry *entry = &self->plan->entries[i];
        TSLT_INVARIANT(entry);
        tslt_plan_entry *scales = entry->left_out ? NULL : scales_of(self, i);
        if (!scales)
            continue;
        if (!entry->kept && (options->quantize || (is_cast && !is_float8(options->dtype))))
            return tslt_fail_refused(error,
                                     "%s is a float8 weight whose scales are in %s; --dequantize "
                                     "would apply them, and --keep would leave it as it is",
                                     tslt_quote(entry->name).text, tslt_quote(scales->name).text);
        scales->kept = true;
    }
    return TSLT_OK;
}

tslt_status tslt_plan_dequantize(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    if (plan->file->has_graph && options->dequantize)
        return tslt_fail_argument(
            error, "--dequantize is for a checkpoint: a graph applies its own scales");
    if (plan->file->has_graph || !(options->dequantize || options->dtype || options->quantize))
        return TSLT_OK;
    stage self = {.plan = plan};
    tslt_status status =
        options->dequantize ? dequantize(&self, error) : protect_scales(&self, error);
    if (self.name.failed)
        status = tslt_fail_memory(error);
    tslt_buffer_free(&self.name);
    return status;
}
