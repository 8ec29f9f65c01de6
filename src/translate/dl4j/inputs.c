/* A file stores no input shape, so it is worked out backward from the layers that take the input.
 */
#include "translate/dl4j/rules.h"

/* The least standard deviation or range that DL4J divides by. */
#define LEAST_SPREAD 1e-5

/* `rank` is that of the image, which a flattened input has not. */
static tslt_dl4j_demand image_demand(tslt_ir *ir, tslt_dl4j_object preprocessor, unsigned rank,
                                     unsigned flat_rank) {
    tslt_ints shape = tslt_dl4j_image_shape(preprocessor, rank);
    tslt_dl4j_demand demand = {.rank = flat_rank ? flat_rank : rank};
    for (size_t i = 1; !flat_rank && i < shape.count; i++)
        demand.spatial[i - 1] = tslt_known(shape.at[i]) ? shape.at[i] : 0;
    int64_t channels =
        flat_rank ? tslt_length_product(ir->lengths, shape.at, shape.count) : shape.at[0];
    demand.channels = tslt_known(channels) && channels < TSLT_FAR ? channels : 0;
    demand.channels_last =
        flat_rank == 3 && tslt_dl4j_is_channels_last(preprocessor, "rnnDataFormat");
    return demand;
}

static tslt_dl4j_demand slopes_demand(tslt_dl4j_object layer) {
    size_t axes = json_array_size(json_object_get(layer.fields, "inputShape"));
    return (tslt_dl4j_demand){.rank = axes < 5 ? (unsigned)axes + 1 : 0};
}

/* What `object` needs of its input, if `after` is needed of its result. */
static tslt_dl4j_demand demand_of(tslt_ir *ir, tslt_dl4j_object object, tslt_dl4j_demand after) {
    const tslt_dl4j_rule *rule = tslt_dl4j_rule_of(object);
    tslt_string kind = object.kind;
    if (!rule)
        return (tslt_dl4j_demand){0};
    if (tslt_string_is(kind, "ComposableInputPreProcessor")) {
        const json_t *list = json_object_get(object.fields, "inputPreProcessors");
        for (size_t i = json_array_size(list); i--;)
            after = demand_of(ir, tslt_dl4j_object_of(json_array_get(list, i)), after);
        return after;
    }
    if (tslt_string_among(kind, " CnnToFeedForwardPreProcessor CnnToRnnPreProcessor "))
        return image_demand(ir, object, 4, 0);
    if (tslt_string_is(kind, "Cnn3DToFeedForwardPreProcessor"))
        return image_demand(ir, object, 5, 0);
    if (tslt_string_among(kind, " FeedForwardToCnnPreProcessor RnnToCnnPreProcessor "))
        return image_demand(ir, object, 4, rule->rank ? rule->rank : 2);
    if (tslt_string_is(kind, "FeedForwardToCnn3DPreProcessor"))
        return image_demand(ir, object, 5, 2);
    if (tslt_string_is(kind, "PReLULayer"))
        return slopes_demand(object);
    if (tslt_string_is(kind, "EmbeddingSequenceLayer"))
        return (tslt_dl4j_demand){.rank = 2, .is_indices = true};
    if (rule->wrapped)
        after = demand_of(ir, tslt_dl4j_member(object, rule->wrapped), after);
    if (rule->wrapped && !rule->format)
        return after;

    tslt_dl4j_demand own = {.rank = rule->rank,
                            .channels_last = tslt_dl4j_is_channels_last(object, rule->format)};
    if (rule->traits & TSLT_DL4J_KEEPS_RANK) {
        own.rank = after.rank;
        own.channels_last = rule->format ? own.channels_last : after.channels_last;
    }
    bool keeps_channels = rule->wrapped || rule->traits & TSLT_DL4J_KEEPS_CHANNELS;
    if (keeps_channels &&
        (own.channels_last == after.channels_last || own.rank == 2 || after.rank == 2))
        own.channels = after.channels;
    if (rule->traits & TSLT_DL4J_HAS_NIN)
        own.channels = tslt_dl4j_size(object, "nin");
    if (tslt_string_is(kind, "BatchNormalization"))
        own.channels = tslt_dl4j_size(object, "nout");
    if (tslt_string_is(kind, "EmbeddingLayer"))
        own.channels = 1;
    if (tslt_string_among(kind, " RnnToFeedForwardPreProcessor FeedForwardToRnnPreProcessor ")) {
        own.rank = own.rank ? own.rank : 3;
        own.channels = after.channels;
    }
    return own;
}

static void add_demand(tslt_dl4j_demand *known, tslt_dl4j_demand more) {
    if (!known->rank || (known->rank == more.rank && !known->channels))
        *known = more;
}

tslt_dl4j_demand *tslt_dl4j_demands(tslt_ir *ir, const tslt_dl4j_network *network,
                                    const bool *needed) {
    tslt_dl4j_demand *demands = tslt_ir_allocate(ir, network->vertices.count, sizeof *demands);
    for (size_t k = network->vertices.count; k-- > network->input_count;) {
        const tslt_dl4j_vertex *vertex = &network->vertices.items[k];
        if (!needed[k])
            continue;
        tslt_dl4j_demand demand = demand_of(ir, vertex->object, demands[k]);
        if (vertex->preprocessor.fields)
            demand = demand_of(ir, vertex->preprocessor, demand);
        for (size_t i = 0; i < vertex->inputs.count; i++)
            add_demand(&demands[vertex->inputs.items[i]], demand);
        size_t sequence = tslt_dl4j_timing_input(network, vertex->object);
        if (sequence != TSLT_ABSENT && !demands[sequence].rank)
            demands[sequence].rank = 3;
    }
    return demands;
}

size_t tslt_dl4j_timing_input(const tslt_dl4j_network *network, tslt_dl4j_object object) {
    const char *name = json_string_value(json_object_get(object.fields, "inputName"));
    size_t index = tslt_map_get(&network->results, tslt_string_of(name));
    return index < network->input_count ? index : TSLT_ABSENT;
}

/* Inputs share the batch size, but each has its own other lengths. */
static int64_t open_axis(tslt_ir *ir, const tslt_dl4j_network *network, size_t index,
                         const char *name) {
    if (network->input_count == 1)
        return tslt_ir_symbol(ir, tslt_string_of(name));
    return tslt_ir_symbol(
        ir, tslt_arena_printf(ir->arena, "%s_%s", network->vertices.items[index].name.data, name));
}

static tslt_ints demanded_shape(tslt_ir *ir, const tslt_dl4j_network *network, size_t index,
                                tslt_dl4j_demand demand) {
    static const char *const names[][3] = {
        [3] = {"time"}, [4] = {"height", "width"}, [5] = {"depth", "height", "width"}};
    TSLT_REQUIRE(
        ir, demand.rank > 1,
        "the file does not tell its rank; give it with --shape, as in --shape %s=batch,3,28,28",
        network->vertices.items[index].name.data);
    tslt_ints shape = {.count = demand.rank, .at = {tslt_ir_symbol(ir, TSLT_LITERAL("batch"))}};
    size_t first_spatial = demand.channels_last ? 1 : 2;
    for (size_t i = 0; i + 2 < demand.rank; i++)
        shape.at[first_spatial + i] = demand.spatial[i]
                                          ? demand.spatial[i]
                                          : open_axis(ir, network, index, names[demand.rank][i]);
    shape.at[demand.channels_last ? demand.rank - 1 : 1] =
        demand.channels ? demand.channels
                        : open_axis(ir, network, index, demand.is_indices ? "time" : "features");
    return shape;
}

tslt_val *tslt_dl4j_input(tslt_ir *ir, const tslt_file *file, const tslt_options *options,
                          size_t index, tslt_dl4j_demand demand) {
    const tslt_dl4j_model *model = file->state;
    tslt_string name = model->network.vertices.items[index].name;
    const tslt_input_shape *given = tslt_options_shape(options, name);
    tslt_ints shape =
        given ? tslt_ir_given_shape(ir, given) : demanded_shape(ir, &model->network, index, demand);
    tslt_val *input = tslt_ir_value(ir, model->dtype, shape);
    TSLT_REQUIRE(ir, input->rank, "it needs an axis for the batch");
    input->name = name;
    return input;
}

static tslt_val *statistic(tslt_ir *ir, const tslt_tensor *stored, const tslt_val *x) {
    tslt_val *vector = tslt_ir_tensor(ir, stored);
    TSLT_REQUIRE(ir, x->rank > 1 && !tslt_clash(tslt_val_count(vector), x->shape[1]),
                 "the normalizer has %" PRId64 " features, and axis 1 of the input has not",
                 tslt_val_count(vector));
    vector->movable = true;
    return tslt_ir_cast(ir, tslt_ir_along(ir, vector, 1, x->rank), x->dtype);
}

tslt_val *tslt_dl4j_normalize(tslt_ir *ir, const tslt_dl4j_normalizer *normalizer, size_t index,
                              tslt_val *x) {
    TSLT_REQUIRE(ir, index < normalizer->input_count, "the normalizer has no statistics for it");
    if (normalizer->scaling == TSLT_DL4J_IMAGE) {
        x = TSLT_FORMULA(ir, "Div(a, b)", x,
                         tslt_ir_number(ir, x->dtype, normalizer->largest_pixel));
    } else {
        tslt_val *origin = statistic(ir, normalizer->statistics.items[2 * index], x);
        tslt_val *spread = statistic(ir, normalizer->statistics.items[2 * index + 1], x);
        if (normalizer->scaling == TSLT_DL4J_MIN_MAX)
            spread = TSLT_FORMULA(ir, "Sub(a, b)", spread, origin);
        x = TSLT_FORMULA(ir, "Div(Sub(a, b), Max(c, d))", x, origin, spread,
                         tslt_ir_number(ir, x->dtype, LEAST_SPREAD));
    }
    if (normalizer->scaling == TSLT_DL4J_STANDARDIZE)
        return x;
    return TSLT_FORMULA(ir, "Add(Mul(a, b), c)", x,
                        tslt_ir_number(ir, x->dtype, normalizer->high - normalizer->low),
                        tslt_ir_number(ir, x->dtype, normalizer->low));
}
