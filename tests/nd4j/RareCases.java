import org.nd4j.autodiff.samediff.*;
import org.nd4j.enums.ImageResizeMethod;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.*;

/** Conditions, segments, bands, resizing, and indexing by a variable. */
class RareCases extends CornerCases {
    static void define() {
        conditions();
        segments();
        images();
        op("cumprod_in_branch", () -> with(x(3, 4), x -> sd.ifCond(s -> x.sum().gt(-99), s -> s.cumprod(x, 1), s -> x.neg())));
        op("cumprod", () -> sd.cumprod(x(3, 4), 1));
        op("cumprod_zero", () -> sd.cumprod(given(2, -3, 0, 5), 0));
        op("cumprod_exclusive_back", () -> sd.cumprod(x(3, 4, 2), true, true, 1));
        op("cumprod_exclusive", () -> sd.cumprod(x(3, 4), true, false, 0));
        op("cumprod_two_axes", () -> sd.cumprod(x(2, 3, 2), false, true, 1, 2));
        op("cumprod_int", () -> sd.cumprod(whole(1, 5, 2, 4), 1));
        op("band", () -> sd.linalg.matrixBandPart(x(2, 4, 5), 1, 2)[0]);
        op("band_lower", () -> sd.linalg.matrixBandPart(x(4, 4), -1, 0)[0]);
        op("band_upper", () -> sd.linalg.matrixBandPart(x(3, 3), 0, -1)[0]);
        op("tri", () -> sd.linalg.tri(3, 4).mul(x(3, 4)));
        op("tri_shifted", () -> sd.linalg.tri(F32, 4, 3, -1).add(x(4, 3)));
        op("point_by_variable", () -> x(4, 3).get(SDIndex.point(batch(Nd4j.scalar(2L)))));
        op("column_by_variable", () -> x(4, 3).get(SDIndex.all(), SDIndex.point(batch(Nd4j.scalar(1L)))));
        op("two_points_by_variable", () -> x(4, 3, 2).get(SDIndex.point(batch(Nd4j.scalar(3L))), SDIndex.point(batch(Nd4j.scalar(1L)))));
        op("interval_by_variable", () -> x(5, 3).get(SDIndex.interval(batch(Nd4j.scalar(1L)), batch(Nd4j.scalar(4L)))));
        op("refused_rows_by_variable", () -> x(5, 3).get(placeholder(Nd4j.createFromArray(3L, 1L), 2)));
        op("dot_with_vector", () -> sd.dot(x(4, 3), w(3), 1));
        op("dot_with_column", () -> sd.dot(fixed(4, 3), w(4), 0));
        op("cosine_with_vector", () -> sd.math.cosineSimilarity(x(4, 3), w(3), 1));
        op("cosine_with_row", () -> sd.math.cosineSimilarity(x(4, 3), w(1, 3), 1));
        op("distance_to_vector", () -> sd.math.euclideanDistance(x(4, 3), w(3), 1));
        op("and_with_row", () -> sd.math.and(flags(4, 3), placeholder(Nd4j.createFromArray(true, false, true), 3)));
        op("declared_zero_batch", () -> sd.nn.tanh(placeholder(uniform(-2, 2, 4, 3).castTo(F32), 0, 3)));
        op("selu_double", () -> sd.nn.selu(x64(4, 3)));
    }

    static SDVariable edges() { return given(-2, -0.5f, 0, 0.5f, 0.500001f, 0.6f, 2, Float.NaN, Float.POSITIVE_INFINITY, Float.NEGATIVE_INFINITY); }

    static void conditions() {
        op("match_equal", () -> sd.matchCondition(edges(), Conditions.equals(0.5)));
        op("match_near", () -> sd.matchCondition(edges(), Conditions.epsEquals(0.5, 0.2)));
        op("match_unequal", () -> sd.matchCondition(edges(), Conditions.notEquals(0.5)));
        op("match_less", () -> sd.matchCondition(edges(), Conditions.lessThan(0.5)));
        op("match_greater", () -> sd.matchCondition(edges(), Conditions.greaterThan(0.5)));
        op("match_at_most", () -> sd.matchCondition(edges(), Conditions.lessThanOrEqual(0.5)));
        op("match_at_least", () -> sd.matchCondition(edges(), Conditions.greaterThanOrEqual(0.5)));
        op("match_abs_less", () -> sd.matchCondition(edges(), Conditions.absLessThan(0.5)));
        op("match_abs_greater", () -> sd.matchCondition(edges(), Conditions.absGreaterThan(0.5)));
        op("match_abs_at_most", () -> sd.matchCondition(edges(), Conditions.absLessThanOrEqual(0.5)));
        op("match_abs_at_least", () -> sd.matchCondition(edges(), Conditions.absGreaterThanOrEqual(0.5)));
        op("match_abs_equal", () -> sd.matchCondition(edges(), Conditions.absEquals(0.5)));
        op("match_infinite", () -> sd.matchCondition(edges(), Conditions.isInfinite()));
        op("match_nan", () -> sd.matchCondition(edges(), Conditions.isNan()));
        op("match_finite", () -> sd.matchCondition(edges(), Conditions.isFinite()));
        op("match_not_finite", () -> sd.matchCondition(edges(), Conditions.notFinite()));
        op("match_int", () -> sd.matchCondition(whole(-3, 4, 12), Conditions.greaterThan(1)));
        op("match_count", () -> sd.matchConditionCount(x(4, 5), Conditions.greaterThan(0.5)));
        op("match_count_rows", () -> sd.matchConditionCount(x(4, 5), Conditions.lessThan(0.5), 1));
        op("replace_by_number", () -> sd.replaceWhere(edges(), 7, Conditions.greaterThan(0.5)));
        op("replace_equal_by_number", () -> sd.replaceWhere(edges(), 7, Conditions.equals(0.5)));
        op("replace_nan_by_number", () -> sd.replaceWhere(edges(), 7, Conditions.isNan()));
        op("replace_by_array", () -> sd.replaceWhere(x(4, 3), x(4, 3), Conditions.lessThan(0.3)));
        op("replace_nan_by_array", () -> sd.replaceWhere(edges(), x(10), Conditions.isNan()));
    }

    static SDVariable sorted() { return givenInts(0, 0, 1, 3, 3, 3); }
    static SDVariable unsorted() { return givenInts(3, 0, 1, 3, 0, 3); }

    static void segments() {
        op("segment_sum", () -> sd.segmentSum(x(6, 2), sorted()));
        op("segment_mean", () -> sd.segmentMean(x(6, 2), sorted()));
        op("segment_max", () -> sd.segmentMax(x(6, 2), sorted()));
        op("segment_min", () -> sd.segmentMin(x(6, 2), sorted()));
        op("segment_prod", () -> sd.segmentProd(x(6, 2), sorted()));
        op("segment_sum_vector", () -> sd.segmentSum(x(6), sorted()));
        op("segment_mean_vector", () -> sd.segmentMean(x(6), sorted()));
        op("segment_max_vector", () -> sd.segmentMax(x(6), sorted()));
        op("segment_min_vector", () -> sd.segmentMin(x(6), sorted()));
        op("segment_prod_vector", () -> sd.segmentProd(x(6), sorted()));
        op("unsorted_segment_sum", () -> sd.unsortedSegmentSum(x(6, 2), unsorted(), 5));
        op("unsorted_segment_mean", () -> sd.unsortedSegmentMean(x(6, 2), unsorted(), 5));
        op("unsorted_segment_max", () -> sd.unsortedSegmentMax(x(6, 2), unsorted(), 5));
        op("unsorted_segment_min", () -> sd.unsortedSegmentMin(x(6), unsorted(), 5));
        op("unsorted_segment_prod", () -> sd.unsortedSegmentProd(x(6, 2), unsorted(), 5));
        op("unsorted_segment_sqrt_n", () -> sd.unsortedSegmentSqrtN(x(6, 2, 2), unsorted(), 5));
    }

    static SDVariable resized(ImageResizeMethod method, boolean antialias, int height, int width) { return sd.image.imageResize(x(2, 7, 6, 2), ints(height, width), false, antialias, method); }

    static void images() {
        op("space_to_batch", () -> sd.cnn.spaceToBatch(x(2, 3, 5, 2), at(2, 2), at(1, 2), at(1, 2)));
        op("batch_to_space", () -> sd.cnn.batchToSpace(x(8, 3, 4, 2), at(2, 2), at(1, 0), at(2, 1)));
        op("image_resize_bilinear", () -> resized(ImageResizeMethod.ResizeBilinear, false, 11, 4));
        op("image_resize_bilinear_smooth", () -> resized(ImageResizeMethod.ResizeBilinear, true, 3, 9));
        op("image_resize_nearest", () -> resized(ImageResizeMethod.ResizeNearest, false, 11, 4));
        op("image_resize_bicubic", () -> resized(ImageResizeMethod.ResizeBicubic, false, 11, 4));
        op("image_resize_bicubic_smooth", () -> resized(ImageResizeMethod.ResizeBicubic, true, 3, 9));
        op("image_resize_area", () -> resized(ImageResizeMethod.ResizeArea, false, 3, 8));
        op("image_resize_gaussian", () -> resized(ImageResizeMethod.ResizeGaussian, true, 3, 8));
        op("image_resize_lanczos3", () -> resized(ImageResizeMethod.ResizeLanczos3, true, 3, 8));
        op("image_resize_lanczos5", () -> resized(ImageResizeMethod.ResizeLanczos5, false, 11, 4));
        op("image_resize_mitchell", () -> resized(ImageResizeMethod.ResizeMitchellcubic, true, 3, 8));
        op("refused_keeping_aspect", () -> sd.image.imageResize(x(2, 7, 6, 2), ints(5, 5), true, false, ImageResizeMethod.ResizeBilinear));
    }
}
