/* The steps of a recipe that compute. Folding a BatchNorm multiplies each output channel of a
 * kernel by scale / sqrt(variance + epsilon), and makes the bias (bias - mean) * that + shift. */
#include "jobs/match/recipe.h"

#include <float.h>
#include <math.h>

typedef struct computed {
    tslt_producer producer; /* of float32, or of float64 for a weight of that type */
    tslt_dtype dtype;
    const tslt_tensor *input;        /* NULL stands for zeros */
    const double *factors, *addends; /* for each channel; without factors it gives exp(input) */
    uint64_t channels, run;          /* `run` neighbours are of one channel */
} computed;

tslt_status tslt_read_doubles(const tslt_tensor *tensor, uint64_t first, size_t count, double *out,
                              tslt_error *error) {
    uint8_t stored[TSLT_BLOCK * sizeof(double)];
    size_t width = tslt_dtype_width(tensor->dtype);
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    TSLT_TRY(tslt_in_tensor(tslt_blob_read(&bytes, first * width, count * width, stored, error),
                            tensor, error));
    tslt_to_doubles(tensor->dtype, stored, count, out);
    return TSLT_OK;
}

uint64_t tslt_channel_run(const tslt_tensor *kernel, unsigned channel_axis) {
    uint64_t run = 1;
    for (size_t axis = channel_axis + 1; axis < kernel->rank; axis++)
        run *= (uint64_t)kernel->shape[axis];
    return run;
}

double tslt_rounding_of(const tslt_tensor *weight) {
    return weight->dtype == TSLT_FLOAT16         ? 0x1p-9
           : weight->dtype == TSLT_BFLOAT16      ? 0x1p-6
           : tslt_dtype_bits(weight->dtype) < 16 ? 0x1p-2
                                                 : 6 * FLT_EPSILON;
}

static void compute_block(const computed *self, uint64_t first, size_t count, double *values) {
    for (size_t i = 0; !self->factors && i < count; i++)
        values[i] = exp(values[i]);
    for (size_t i = 0; self->factors && i < count;) {
        uint64_t channel = (first + i) / self->run % self->channels;
        size_t end = tslt_min(count, i + self->run - (first + i) % self->run);
        double factor = self->factors[channel], addend = self->addends ? self->addends[channel] : 0;
        for (; i < end; i++)
            values[i] = values[i] * factor + addend;
    }
}

static tslt_status read_computed(const tslt_producer *producer, uint64_t offset, size_t size,
                                 void *out, tslt_error *error) {
    const computed *self = (const computed *)producer;
    size_t width = producer->grain, total = size / width;
    size_t stored = self->input ? tslt_dtype_width(self->input->dtype) : 0;
    tslt_window window = {0};
    tslt_status status = self->input
                             ? tslt_window_move(&window, &self->input->bytes,
                                                offset / width * stored, total * stored, error)
                             : TSLT_OK;
    for (size_t done = 0; done < total && status == TSLT_OK; done += TSLT_BLOCK) {
        size_t count = tslt_min(total - done, TSLT_BLOCK);
        double values[TSLT_BLOCK];
        if (self->input)
            tslt_to_doubles(self->input->dtype, window.data + done * stored, count, values);
        else
            memset(values, 0, count * sizeof *values);
        compute_block(self, offset / width + done, count, values);
        tslt_cast_elements(TSLT_FLOAT64, values, self->dtype, (char *)out + done * width, count,
                           true);
    }
    tslt_window_close(&window);
    return status;
}

/* Reads the BatchNorm. A part that it lacks stays NULL. `*factors` replaces the variances. */
static tslt_status read_norm(tslt_arena *arena, const tslt_recipe *recipe,
                             const tslt_tensor *const *sources, double *parts[TSLT_NORM_PARTS],
                             double **factors, tslt_error *error) {
    for (size_t i = 0; i < TSLT_NORM_PARTS; i++) {
        parts[i] = NULL;
        if (recipe->norm[i] != TSLT_ABSENT)
            TSLT_TRY(tslt_tensor_doubles(arena, sources[recipe->norm[i]], &parts[i], error));
    }
    *factors = parts[TSLT_NORM_VARIANCE];
    TSLT_INVARIANT(*factors && parts[TSLT_NORM_MEAN]);
    for (size_t i = 0; i < sources[recipe->norm[TSLT_NORM_VARIANCE]]->count; i++)
        (*factors)[i] = (parts[TSLT_NORM_SCALE] ? parts[TSLT_NORM_SCALE][i] : 1) /
                        sqrt((*factors)[i] + recipe->epsilon);
    return TSLT_OK;
}

static tslt_status set_channels(tslt_arena *arena, const tslt_recipe *recipe,
                                const tslt_tensor *const *sources, const tslt_tensor *weight,
                                computed *self, tslt_error *error) {
    double *parts[TSLT_NORM_PARTS], *factors;
    TSLT_TRY(read_norm(arena, recipe, sources, parts, &factors, error));
    self->factors = factors;
    self->channels = sources[recipe->norm[TSLT_NORM_VARIANCE]]->count;
    self->run = 1;
    if (recipe->step == TSLT_STEP_FOLD_KERNEL) {
        self->run = tslt_channel_run(weight, recipe->channel_axis);
        return TSLT_OK;
    }
    double *addends = parts[TSLT_NORM_MEAN];
    for (size_t i = 0; i < self->channels; i++)
        addends[i] =
            (parts[TSLT_NORM_SHIFT] ? parts[TSLT_NORM_SHIFT][i] : 0) - addends[i] * factors[i];
    self->addends = addends;
    return TSLT_OK;
}

static void release_tensor(void *tensor) {
    tslt_tensor_release(tensor);
}

tslt_status tslt_recipe_last_step(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                  const tslt_tensor *weight, tslt_tensor **tensor,
                                  tslt_error *error) {
    tslt_tensor *input = *tensor;
    *tensor = NULL;
    TSLT_TRY(tslt_tensor_new_owning(release_tensor, input, tensor, error));
    tslt_tensor *made = *tensor;
    computed *self = TSLT_NEW(made->arena, computed);
    TSLT_NEED(self, error);
    self->dtype = weight->dtype == TSLT_FLOAT64 ? TSLT_FLOAT64 : TSLT_FLOAT32;
    if (input)
        TSLT_TRY(tslt_tensor_resolve(input, &self->input, error));
    if (recipe->step != TSLT_STEP_EXP)
        TSLT_TRY(set_channels(made->arena, recipe, sources, weight, self, error));
    TSLT_TRY(tslt_tensor_set_shape(made, self->dtype, weight->rank, weight->shape, error));
    TSLT_TRY(tslt_tensor_set_names(made, weight->name, NULL, error));
    self->producer =
        (tslt_producer){.read = read_computed,
                        .size = tslt_dtype_size(self->dtype, weight->count),
                        .grain = (unsigned)tslt_dtype_width(self->dtype),
                        .sequential = input && tslt_blob_is_sequential(&self->input->bytes)};
    return tslt_tensor_set_bytes(made, tslt_blob_of_producer(&self->producer), error);
}

static tslt_status compare_bias_in(tslt_arena *arena, const tslt_recipe *recipe,
                                   const tslt_tensor *const *sources, const tslt_tensor *weight,
                                   tslt_tolerance tolerance, tslt_mismatch *out,
                                   tslt_error *error) {
    double *parts[TSLT_NORM_PARTS], *factors, *found, *bias = NULL;
    TSLT_TRY(read_norm(arena, recipe, sources, parts, &factors, error));
    TSLT_TRY(tslt_tensor_doubles(arena, weight, &found, error));
    if (recipe->piece_count)
        TSLT_TRY(tslt_tensor_doubles(arena, sources[recipe->pieces[0].source], &bias, error));
    for (size_t i = 0; i < weight->count; i++) {
        double product = ((bias ? bias[i] : 0) - parts[TSLT_NORM_MEAN][i]) * factors[i];
        double shift = parts[TSLT_NORM_SHIFT] ? parts[TSLT_NORM_SHIFT][i] : 0;
        double distance = fabs(found[i] - (product + shift));
        double allowed = tolerance.absolute + tolerance.relative * fabs(product + shift) +
                         tslt_rounding_of(weight) * (fabs(product) + fabs(shift)) +
                         (weight->dtype == TSLT_FLOAT16 ? 0x1p-24 : FLT_MIN);
        tslt_mismatch_add(out, (tslt_mismatch){.count = !(distance <= allowed),
                                               .max_abs = isnan(distance) ? INFINITY : distance,
                                               .at = i});
    }
    return TSLT_OK;
}

tslt_status tslt_folded_bias_compare(const tslt_recipe *recipe, const tslt_tensor *const *sources,
                                     const tslt_tensor *weight, tslt_tolerance tolerance,
                                     tslt_mismatch *out, tslt_error *error) {
    *out = (tslt_mismatch){0};
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = compare_bias_in(arena, recipe, sources, weight, tolerance, out, error);
    tslt_arena_release(arena);
    return status;
}
