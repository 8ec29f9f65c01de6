// Histograms, and pictures of where a sparse tensor's entries lie.

const PICTURE_SIDE = 256; // in pixels, of the longer side
const THINNEST = 16;

// A bin that holds anything stays visible, since outliers are what one looks for.
function histogram({ bins }) {
  const most = Math.max(...bins);
  const bars = bins.map((count, i) => (count ? `M${i} 100h.9v${-Math.max(3, (100 * count) / most)}h-.9z` : ""));
  const frame = { class: "histogram", viewBox: `0 0 ${bins.length} 100`, preserveAspectRatio: "none" };
  return svg("svg", { ...frame, role: "img", "aria-label": "Histogram" }, svg("path", { d: bars.join("") }));
}

const opacityOf = (shade) => (shade + 1) / 10;
const axis = (kind, ...labels) => html("div", { class: kind }, ...labels.map((text) => html("span", {}, text)));
const density = (share) => `${rounded(+(100 * share).toPrecision(3))}%`;

// A shade stands for up to (shade / 9)^2 of the peak density.
function legend(peak) {
  const keys = [1, 5, 9].map((shade) =>
    html("span", {}, html("i", { style: `opacity: ${opacityOf(shade)}` }), density(peak * (shade / 9) ** 2)),
  );
  return html("div", { class: "legend" }, "Up to", ...keys);
}

function picture(tensor) {
  const { picture, columns, height, width, name, shape, nnz } = tensor;
  const shades = Array(10).fill("");
  [...picture].forEach((shade, i) => (shades[shade] += `M${i % columns} ${Math.floor(i / columns)}h1v1h-1z`));
  const paths = shades.slice(1).map((d, i) => svg("path", { d, opacity: opacityOf(i + 1) }));
  const [across, down] = [width, height].map((length) => (PICTURE_SIDE * length) / Math.max(width, height));
  const frame = {
    class: "picture",
    viewBox: `0 0 ${columns} ${picture.length / columns}`,
    preserveAspectRatio: "none",
    style: `width: ${Math.max(across, THINNEST)}px; aspect-ratio: ${Math.max(across, THINNEST) / Math.max(down, THINNEST)}`,
    "shape-rendering": "crispEdges",
    role: "img",
    "aria-label": "Stored entries",
  };
  const ends = (length) => (length > 1 ? ["0", whole(length - 1)] : ["0"]);
  const scale = Math.min(across, down) < THINNEST ? "; not to scale" : "";
  return html(
    "figure",
    { class: "sparsity" },
    html("div", { class: "plot" }, axis("axis down", ...ends(height)), svg("svg", frame, ...paths), axis("axis", ...ends(width))),
    legend(tensor.peak),
    html("figcaption", {}, `${name} ${shape}, ${whole(nnz)} stored, density ${density(tensor.density)}${scale}`),
  );
}
