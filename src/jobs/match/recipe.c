#include "jobs/match/recipe.h"

#include "tenslate/core/values.h"
#include "tensor/concatenate.h"
#include "tensor/values/transposed.h"

#include <float.h>
#include <math.h>

#define QUICK_ELEMENTS 32

size_t tslt_recipe_sources(const tslt_recipe *recipe, size_t out[static TSLT_MOST_SOURCES]) {
    size_t count = 0;
    /* A kernel takes only the scale and the variance. */
    bool takes[] = {
        [TSLT_NORM_VARIANCE] = true, [TSLT_NORM_SCALE] = true, [TSLT_NORM_SHIFT] = false};
    for (size_t i = 0; i < recipe->piece_count + TSLT_NORM_PARTS; i++) {
        size_t part = i - recipe->piece_count, known = 0;
        if (i >= recipe->piece_count && recipe->step != TSLT_STEP_FOLD_BIAS &&
            !(recipe->step == TSLT_STEP_FOLD_KERNEL && takes[part]))
            continue;
        out[count] = i < recipe->piece_count ? recipe->pieces[i].source : recipe->norm[part];
        while (out[known] != out[count])
            known++;
        count += known == count && out[count] != TSLT_ABSENT;
    }
    return count;
}

bool tslt_recipes_are_same(const tslt_recipe *a, const tslt_recipe *b) {
    return a->piece_count == b->piece_count && a->axis == b->axis && a->step == b->step &&
           a->is_permuted == b->is_permuted && a->epsilon == b->epsilon &&
           a->channel_axis == b->channel_axis &&
           memcmp(a->pieces, b->pieces, a->piece_count * sizeof *a->pieces) == 0 &&
           memcmp(a->axes, b->axes, sizeof a->axes) == 0 &&
           memcmp(a->norm, b->norm, sizeof a->norm) == 0;
}

/* Puts `*next`, if the call that made it succeeded, in the place of `*tensor`, which it holds. */
static tslt_status advance(tslt_tensor **tensor, tslt_tensor *const *next, tslt_status status) {
    if (status == TSLT_OK) {
        tslt_tensor_release(*tensor);
        *tensor = *next;
    }
    return status;
}

static tslt_status take_piece(const tslt_piece *piece, unsigned axis,
                              const tslt_tensor *const *sources, tslt_tensor **out,
                              tslt_error *error) {
    const tslt_tensor *source = sources[piece->source];
    tslt_tensor *next;
    *out = tslt_tensor_retain(source);
    if (source->layout != TSLT_DENSE)
        TSLT_TRY(advance(out, &next, tslt_tensor_to_layout(*out, TSLT_DENSE, NULL, &next, error)));
    if (!piece->count)
        return TSLT_OK;
    tslt_range ranges[TSLT_MAX_RANK];
    for (size_t i = 0; i < source->rank; i++)
        ranges[i] = (tslt_range){.start = i == axis ? piece->first : 0,
                                 .count = i == axis ? piece->count : source->shape[i],
                                 .step = 1};
    return advance(out, &next, tslt_tensor_slice(*out, ranges, &next, error));
}

/* The pieces take one type, in case the checkpoint's differ. */
static tslt_status join_in(tslt_arena *arena, const tslt_recipe *recipe,
                           const tslt_tensor *const *sources, tslt_dtype dtype, bool saturate,
                           const tslt_tensor **out, tslt_error *error) {
    const tslt_tensor *parts[TSLT_MOST_PIECES];
    for (size_t i = 0; i < recipe->piece_count; i++) {
        tslt_tensor *part, *next;
        tslt_status status = take_piece(&recipe->pieces[i], recipe->axis, sources, &part, error);
        if (status == TSLT_OK)
            status = advance(&part, &next, tslt_tensor_cast(part, dtype, saturate, &next, error));
        TSLT_TRY(tslt_tensor_keep(arena, part, error));
        TSLT_TRY(status);
        parts[i] = part;
    }
    return tslt_tensor_concatenate(arena, parts, recipe->piece_count, recipe->axis, out, error);
}

static tslt_status join_pieces(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                               tslt_dtype dtype, bool saturate, tslt_tensor **out,
                               tslt_error *error) {
    if (recipe->piece_count <= 1)
        return recipe->piece_count ? take_piece(recipe->pieces, recipe->axis, sources, out, error)
                                   : TSLT_OK;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    const tslt_tensor *whole;
    tslt_status status = join_in(arena, recipe, sources, dtype, saturate, &whole, error);
    if (status == TSLT_OK)
        *out = tslt_tensor_retain(whole);
    tslt_arena_release(arena);
    return status;
}

static tslt_status reshape(tslt_tensor **tensor, const tslt_tensor *like, tslt_error *error) {
    tslt_tensor *next;
    TSLT_TRY(advance(tensor, &next, tslt_tensor_derive(*tensor, false, &next, error)));
    if (!tslt_shapes_are_same(next, like))
        next->stored = NULL;
    next->dim_names = NULL;
    TSLT_TRY(tslt_tensor_set_shape(next, next->dtype, like->rank, like->shape, error));
    return tslt_tensor_set_names(next, like->name, NULL, error);
}

static tslt_status take_steps(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                              const tslt_tensor *weight, bool saturate, tslt_tensor **tensor,
                              tslt_error *error) {
    tslt_tensor *next;
    TSLT_TRY(join_pieces(recipe, sources, weight->dtype, saturate, tensor, error));
    if (recipe->is_permuted) {
        size_t axes[TSLT_MOST_PERMUTED];
        for (size_t i = 0; i < TSLT_MOST_PERMUTED; i++)
            axes[i] = recipe->axes[i];
        TSLT_TRY(advance(tensor, &next, tslt_tensor_transpose(*tensor, axes, &next, error)));
    }
    if (recipe->step)
        TSLT_TRY(tslt_recipe_last_step(recipe, sources, weight, tensor, error));
    TSLT_TRY(
        advance(tensor, &next, tslt_tensor_cast(*tensor, weight->dtype, saturate, &next, error)));
    return reshape(tensor, weight, error);
}

tslt_status tslt_recipe_follow(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                               const tslt_tensor *weight, bool saturate, tslt_tensor **out,
                               tslt_error *error) {
    *out = NULL;
    tslt_status status = take_steps(recipe, sources, weight, saturate, out, error);
    if (status != TSLT_OK) {
        tslt_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

static tslt_status compare_start(const tslt_tensor *const sides[2], size_t count,
                                 tslt_tolerance tolerance, tslt_mismatch *out, tslt_error *error) {
    double values[2][QUICK_ELEMENTS];
    for (size_t k = 0; k < 2; k++)
        TSLT_TRY(tslt_read_doubles(sides[k], 0, count, values[k], error));
    *out = tslt_elements_compare((tslt_dtype[]){TSLT_FLOAT64, TSLT_FLOAT64},
                                 (const uint8_t *[]){(uint8_t *)values[0], (uint8_t *)values[1]},
                                 count, tolerance);
    return TSLT_OK;
}

static tslt_status compare_all(const tslt_tensor *weight, const tslt_tensor *made,
                               tslt_tolerance tolerance, tslt_mismatch *out, tslt_error *error) {
    tslt_comparison comparison = {.sides = {weight, made}};
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = tslt_tensors_compare(arena, &comparison, 1, tolerance, error);
    tslt_arena_release(arena);
    *out = comparison.mismatch;
    return status;
}

tslt_status tslt_recipe_compare(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                const tslt_tensor *weight, tslt_tolerance tolerance, bool is_quick,
                                tslt_mismatch *out, uint64_t *compared, tslt_error *error) {
    *compared = weight->count;
    if (recipe->step == TSLT_STEP_FOLD_BIAS)
        return tslt_folded_bias_compare(recipe, sources, weight, tolerance, out, error);
    bool is_copy = false;
    if (!is_quick && recipe->is_permuted && !recipe->step && recipe->piece_count == 1)
        TSLT_TRY(
            tslt_is_transposed_copy(weight, sources[recipe->pieces[0].source], &is_copy, error));
    if (is_copy) {
        *out = (tslt_mismatch){0};
        return TSLT_OK;
    }
    if (recipe->step) {
        tolerance.relative += tslt_rounding_of(weight);
        tolerance.absolute += weight->dtype == TSLT_FLOAT16 ? 0x1p-24 : FLT_MIN;
    }
    tslt_tensor *made;
    tslt_error caught;
    tslt_status status = tslt_recipe_follow(recipe, sources, weight, true, &made, &caught);
    if (status == TSLT_OK && is_quick) {
        *compared = tslt_min(weight->count, QUICK_ELEMENTS);
        status = compare_start((const tslt_tensor *[]){weight, made}, *compared, tolerance, out,
                               &caught);
    } else if (status == TSLT_OK) {
        status = compare_all(weight, made, tolerance, out, &caught);
    }
    tslt_tensor_release(made);
    /* The weight's type lacks a NaN or an Inf that the source has. */
    if (status == TSLT_ERROR_REFUSED)
        *out = (tslt_mismatch){.count = *compared, .max_abs = INFINITY};
    return status == TSLT_ERROR_REFUSED ? TSLT_OK : tslt_pass(status, &caught, error);
}

void tslt_recipe_describe(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                          const tslt_tensor *weight, tslt_buffer *text) {
    const tslt_tensor *first = recipe->piece_count ? sources[recipe->pieces[0].source] : weight;
    bool is_whole = recipe->piece_count == 1 && !recipe->pieces[0].count;
    const char *words[] = {
        recipe->is_restacked          ? "restacked"
        : recipe->piece_count > 1     ? "joined"
        : recipe->pieces[0].count > 0 ? "split"
                                      : NULL,
        recipe->is_permuted                                                         ? "transposed"
        : is_whole && !recipe->is_restacked && !tslt_shapes_are_same(first, weight) ? "reshaped"
                                                                                    : NULL,
        recipe->step == TSLT_STEP_EXP ? "exp"
        : recipe->step                ? "folded"
                                      : NULL,
        first->dtype != weight->dtype ? "cast" : NULL};
    size_t start = text->size;
    for (size_t i = 0; i < TSLT_COUNT(words); i++)
        if (words[i])
            tslt_buffer_printf(text, "%s%s", text->size > start ? ", " : "", words[i]);
    tslt_buffer_text(text, text->size > start ? "" : "equal");
}
