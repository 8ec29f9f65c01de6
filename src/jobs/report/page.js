// Shows the facts that the library gathered. Text from the file only ever enters text nodes.
"use strict";

const PAGE = 200; // rows that are added at a time
const MAX_LISTED = 500; // of findings, bars and pairs
const MAX_PICTURES = 8; // at the top; every other one is in its tensor's details

const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const integers = new Intl.NumberFormat("en-US");
const whole = (number) => integers.format(number);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function rounded(number) {
  const size = Math.abs(number);
  if (Number.isInteger(number) && size < 1e7) return String(number);
  return size < 1e-3 || size >= 1e4 ? number.toExponential(2) : String(+number.toPrecision(4));
}

function size(bytes) {
  const power = Math.floor(Math.log2(bytes || 1) / 10);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGTPE"[power]}iB` : `${bytes} B`;
}

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share > 0.999 && share < 1 ? ">99.9%" : `${+(100 * share).toFixed(1)}%`;
}

// Fills an element and reveals its section, if there is anything to show.
function show(id, items, render) {
  const nodes = items.slice(0, MAX_LISTED).flatMap(render);
  if (items.length > MAX_LISTED) nodes.push(html("p", {}, `and ${whole(items.length - MAX_LISTED)} more`));
  byId(id).append(...nodes);
  byId(id).closest("section")?.toggleAttribute("hidden", !items.length);
}

const pair = ([key, value, kind = ""]) =>
  html("div", {}, html("dt", {}, key), html("dd", { class: kind }, value));

function showBars(id, bars, format) {
  show(id, bars, ([label, amount]) => [
    html("span", { style: `--share: ${(100 * amount) / bars[0][1]}%`, title: label }, label),
    html("span", {}, format(amount)),
  ]);
}

function showBytes(id, groupOf) {
  const groups = new Map();
  for (const tensor of facts.tensors.filter((tensor) => tensor.bytes)) {
    const group = groups.get(groupOf(tensor)) ?? [];
    groups.set(groupOf(tensor), group);
    group.push(tensor.bytes);
  }
  const bars = [...groups].map(([label, sizes]) => [
    sizes.length > 1 ? `${label} (${whole(sizes.length)})` : label,
    sum(sizes),
  ]);
  showBars(id, bars.sort((a, b) => b[1] - a[1]), size);
}

// A bin that holds anything stays visible, since outliers are what one looks for.
function histogram({ bins }) {
  const most = Math.max(...bins);
  const bars = bins.map((count, i) => (count ? `M${i} 100h.9v${-Math.max(3, (100 * count) / most)}h-.9z` : ""));
  const frame = { class: "histogram", viewBox: `0 0 ${bins.length} 100`, preserveAspectRatio: "none" };
  return svg("svg", { ...frame, role: "img", "aria-label": "Histogram" }, svg("path", { d: bars.join("") }));
}

function picture({ picture, columns, name, shape, nnz }) {
  const shades = Array(10).fill("");
  [...picture].forEach((shade, i) => (shades[shade] += `M${i % columns} ${Math.floor(i / columns)}h1v1h-1z`));
  const frame = { class: "picture", viewBox: `0 0 ${columns} ${picture.length / columns}`, height: 256 };
  const paths = shades.slice(1).map((d, i) => svg("path", { d, opacity: 0.2 + i / 10 }));
  return html(
    "figure",
    {},
    svg("svg", { ...frame, "shape-rendering": "crispEdges", role: "img", "aria-label": "Stored entries" }, ...paths),
    html("figcaption", {}, `${name} ${shape}, ${whole(nnz)} stored`),
  );
}

const kindOf = (tensor) => (tensor.layout === "dense" ? tensor.dtype : `${tensor.dtype} ${tensor.layout}`);
const alarm = (count) => (count ? html("span", { class: "error" }, whole(count)) : "0");
const fromText = (text) => (text === undefined ? undefined : Number(text));

// `value` is what a column sorts by, and `text` shows it.
const columns = [
  { title: "Name", value: (t) => t.name },
  { title: "Type", value: kindOf },
  { title: "Shape", value: (t) => t.count, text: (_, t) => t.shape },
  ...(facts.ops.length ? [{ title: "Used by", value: (t) => t.op }] : []),
  { title: "Bytes", value: (t) => t.bytes, text: size, number: true },
  { title: "Min", value: (t) => fromText(t.minimum), text: rounded, number: true },
  { title: "Max", value: (t) => fromText(t.maximum), text: rounded, number: true },
  { title: "Mean", value: (t) => t.mean, text: rounded, number: true },
  { title: "Deviation", value: (t) => t.deviation, text: rounded, number: true },
  { title: "Zeros", value: (t) => t.zeros, text: percent, number: true },
  { title: "NaN", value: (t) => t.nans, text: alarm, number: true },
  { title: "Inf", value: (t) => t.infinities, text: alarm, number: true },
];

function details(tensor) {
  const { path, role, count, node, fault, minimum, maximum } = tensor;
  const known = [["Path", path], ["Role", role], ["Elements", whole(count)], ["Node", node], ["Fault", fault, "error"]];
  const parts = [html("dl", { class: "pairs" }, ...known.filter(([, value]) => value).map(pair))];
  if (tensor.bins) {
    const middle = tensor.layout === "dense" ? "" : "stored entries only";
    const axis = html("figcaption", { class: "axis" }, ...[minimum, middle, maximum].map((text) => html("span", {}, text)));
    parts.push(html("figure", {}, histogram(tensor), axis));
  }
  if (tensor.picture) parts.push(picture(tensor));
  return html("tr", { class: "detail" }, html("td", { colspan: columns.length + 1 }, html("div", {}, ...parts)));
}

function row(tensor) {
  const cells = columns.map(({ value, text = String, number }) =>
    html("td", number ? { class: "number" } : {}, value(tensor) === undefined ? "" : text(value(tensor), tensor)),
  );
  const last = tensor.fault ? html("span", { class: "error" }, "unreadable") : tensor.bins ? histogram(tensor) : "";
  const line = html("tr", { class: "tensor", tabindex: 0 }, ...cells, html("td", {}, last));
  line.onclick = () => (line.nextSibling?.matches(".detail") ? line.nextSibling.remove() : line.after(details(tensor)));
  line.onkeydown = (event) => event.key === "Enter" && line.click();
  return line;
}

const table = { body: byId("tensors").tBodies[0], sorted: facts.tensors, matching: [], shown: 0 };

function addRows() {
  table.body.append(...table.matching.slice(table.shown, table.shown + PAGE).map(row));
  table.shown += PAGE;
  const left = table.matching.length - table.shown;
  byId("more").hidden = left <= 0;
  byId("more").textContent = `Show ${Math.min(PAGE, left)} more of ${whole(left)}`;
}

function searchText(t) {
  const flags = [t.nans && "nan", t.infinities && "inf", t.fault && "unreadable"];
  return (t.search ??= [t.name, kindOf(t), t.shape, t.role, t.op, ...flags].filter(Boolean).join(" ").toLowerCase());
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  table.matching = table.sorted.filter((tensor) => words.every((word) => searchText(tensor).includes(word)));
  table.shown = 0;
  table.body.replaceChildren();
  table.body.closest(".wide").scrollTop = 0;
  byId("matches").textContent = `${whole(table.matching.length)} of ${whole(facts.tensors.length)}`;
  addRows();
}

// Numbers sort largest first at the first click, and a tensor without a value always comes last.
function sort(column, heading) {
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : column.number;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const collator = new Intl.Collator("en", { numeric: true });
  table.sorted = [...facts.tensors].sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return (typeof a === "string" ? collator.compare(a, b) : a - b) * (descending ? -1 : 1);
  });
  filter();
}

function showTable() {
  const headings = columns.map((column) => {
    const heading = html("th", column.number ? { class: "number" } : {}, html("button", {}, column.title));
    heading.onclick = () => sort(column, heading);
    return heading;
  });
  byId("tensors").tHead.rows[0].append(...headings, html("th", { class: "faint" }, "Histogram"));
  byId("filter").oninput = filter;
  byId("more").onclick = addRows;
  filter();
}

function verdict() {
  const errors = facts.findings.filter(({ severity }) => severity === "error").length;
  if (errors) return [counted(errors, "error"), "error"];
  return facts.findings.length ? [counted(facts.findings.length, "warning"), "warning"] : ["no faults", "good"];
}

function showSummary() {
  document.title = byId("file").textContent = facts.file;
  const nodes = sum(facts.ops.map(([, count]) => count));
  const items = [
    ["Format", facts.format],
    ["Tensors", whole(facts.tensors.length)],
    ["Stored values", whole(sum(facts.tensors.map((tensor) => tensor.nnz ?? tensor.count)))],
    ["Tensor bytes", size(sum(facts.tensors.map((tensor) => tensor.bytes)))],
    ...(nodes ? [["Nodes", whole(nodes)]] : []),
    ["Verify", ...verdict()],
  ];
  show("summary", items, pair);
}

function finding({ severity, name, path, offset, message }) {
  const part = name && name !== path ? `'${name}' in ${path}` : path;
  const place = [part, offset < 0 ? "" : `byte ${offset}`].filter(Boolean).join(" at ");
  return html("li", {}, html("b", { class: severity }, severity), " ", html("span", { class: "faint" }, place), ` ${message}`);
}

function showGraph() {
  const frame = byId("graph");
  const drawing = frame.querySelector("svg");
  frame.closest("section").hidden = !facts.ops.length;
  if (!drawing) return;
  // Graphviz's titles are only the boxes' numbers.
  for (const title of drawing.querySelectorAll("title")) title.remove();
  const width = drawing.width.baseVal.value;
  byId("zoom").hidden = false;
  byId("zoom").oninput = ({ target }) => (drawing.style.width = `${width * target.value}px`);
  const first = drawing.querySelector(".node").getBoundingClientRect();
  frame.scrollLeft = first.left - frame.getBoundingClientRect().left - frame.clientWidth / 2;
}

showSummary();
show("findings", facts.findings, finding);
showBytes("by-name", (tensor) => tensor.name.replace(/\d+/g, "*"));
showBytes("by-type", (tensor) => `${kindOf(tensor)} ${tensor.role}`);
showBars("ops", facts.ops, whole);
show("pictures", facts.tensors.filter((tensor) => tensor.picture).slice(0, MAX_PICTURES), picture);
showTable();
for (const id of ["inputs", "outputs", "properties", "metadata"]) show(id, facts[id], pair);
showGraph();
