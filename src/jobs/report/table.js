// The table of tensors.

const PAGE = 200; // rows that are added at a time
const MAX_USERS = 100; // listed for a tensor

const bytesOf = (tensors) => sum(tensors.map((tensor) => tensor.bytes));
const allBytes = bytesOf(facts.tensors);
const shareOf = (bytes) => percent(bytes / (allBytes || 1));
const kindOf = (tensor) => (tensor.layout === "dense" ? tensor.dtype : `${tensor.dtype} ${tensor.layout}`);
const alarm = (count) => (count ? html("span", { class: "error" }, whole(count)) : "0");
const fromText = (text) => (text === undefined ? undefined : Number(text));

const usedBy = (op, { uses }) => (uses > 1 ? `${op} +${whole(uses - 1)}` : op);

// `value` is what a column sorts by, and `text` shows it.
const columns = [
  { title: "Name", value: (t) => t.name },
  { title: "Type", value: kindOf },
  { title: "Shape", value: (t) => t.count, text: (_, t) => t.shape },
  ...(facts.ops.length ? [{ title: "Used by", value: (t) => t.op, text: usedBy }] : []),
  { title: "Bytes", value: (t) => t.bytes, text: size, number: true },
  { title: "Share", value: (t) => t.bytes, text: shareOf, number: true },
  { title: "Min", value: (t) => fromText(t.minimum), text: rounded, number: true },
  { title: "Max", value: (t) => fromText(t.maximum), text: rounded, number: true },
  { title: "Mean", value: (t) => t.mean, text: rounded, number: true },
  { title: "Deviation", value: (t) => t.deviation, text: rounded, number: true },
  { title: "Zeros", value: (t) => t.zeros, text: percent, number: true },
  { title: "NaN", value: (t) => t.nans, text: alarm, number: true },
  { title: "Inf", value: (t) => t.infinities, text: alarm, number: true },
];

function details(tensor) {
  const { path, role, count, fault, minimum, maximum, users = [], findings = [] } = tensor;
  const parts = [
    pairs([
      ["Path", path],
      ["Role", role],
      ["Elements", whole(count)],
      ["Used by", lines(users, boxLink, MAX_USERS)],
      ["Findings", lines(findings, findingLink)],
      ["Fault", fault, "error"],
    ]),
  ];
  if (tensor.bins) {
    const middle = tensor.layout === "dense" ? "" : "stored entries only";
    parts.push(html("figure", { class: "spread" }, histogram(tensor), axis("axis", minimum, middle, maximum)));
  }
  if (tensor.picture) parts.push(picture(tensor));
  return html("tr", { class: "detail" }, html("td", { colspan: columns.length + 1 }, html("div", {}, ...parts)));
}

const table = { body: byId("tensors").tBodies[0], sorted: facts.tensors, matching: [], rows: [], current: null };

// One row is in the order of the Tab key, and the arrow keys lead to the others.
function makeCurrent(line) {
  table.current?.setAttribute("tabindex", -1);
  line?.setAttribute("tabindex", 0);
  table.current = line;
}

function expand(place, isOpen) {
  const line = table.rows[place];
  if (line.nextSibling?.matches(".detail")) line.nextSibling.remove();
  if (isOpen) line.after(details(table.matching[place]));
  line.setAttribute("aria-expanded", isOpen);
}

function toggle(place) {
  const isOpen = table.rows[place].getAttribute("aria-expanded") !== "true";
  const { index } = table.matching[place];
  expand(place, isOpen);
  remember({ open: isOpen ? [...state.open, index] : state.open.filter((other) => other !== index) });
}

function pressInRow(event, place) {
  if (event.ctrlKey || event.altKey || event.metaKey) return;
  const next = { ArrowUp: place - 1, ArrowDown: place + 1, Home: 0, End: table.rows.length - 1 }[event.key];
  if (next === table.rows.length) addRows();
  if (next !== undefined) table.rows[next]?.focus();
  else if (event.key === "Enter" || event.key === " ") toggle(place);
  else return;
  event.preventDefault();
}

function addRow(tensor) {
  const cells = columns.map(({ value, text = String, number }) =>
    html("td", number ? { class: "number" } : {}, value(tensor) === undefined ? "" : text(value(tensor), tensor)),
  );
  const last = tensor.fault ? html("span", { class: "error" }, "unreadable") : tensor.bins ? histogram(tensor) : "";
  const line = html("tr", { class: "tensor", tabindex: -1 }, ...cells, html("td", {}, last));
  const place = table.rows.push(line) - 1;
  line.onclick = () => toggle(place);
  line.onfocus = () => makeCurrent(line);
  line.onkeydown = (event) => pressInRow(event, place);
  table.body.append(line);
  expand(place, state.open.includes(tensor.index));
}

function addRows() {
  table.matching.slice(table.rows.length, table.rows.length + PAGE).forEach(addRow);
  const left = table.matching.length - table.rows.length;
  byId("more").hidden = left <= 0;
  byId("more").textContent = `Show ${Math.min(PAGE, left)} more of ${whole(left)}`;
}

// In the filter these words ask about the values, and match no name.
const flags = new Map([
  ["nan", (tensor) => tensor.nans],
  ["inf", (tensor) => tensor.infinities],
  ["unreadable", (tensor) => tensor.fault],
]);

function searchText(t) {
  const ops = (t.users ?? []).map((box) => box.op);
  return (t.search ??= [t.name, kindOf(t), t.shape, t.role, t.op, ...new Set(ops)].join(" ").toLowerCase());
}

function filter() {
  byId("filter").value = state.filter;
  const tests = wordsOf(state.filter).map((word) => flags.get(word) ?? ((tensor) => searchText(tensor).includes(word)));
  table.matching = table.sorted.filter((tensor) => tests.every((test) => test(tensor)));
  table.rows = [];
  table.body.replaceChildren();
  table.body.closest(".wide").scrollTop = 0;
  const bytes = bytesOf(table.matching);
  byId("matches").textContent =
    `${whole(table.matching.length)} of ${whole(facts.tensors.length)}, ${size(bytes)} (${shareOf(bytes)})`;
  addRows();
  makeCurrent(table.rows[0]);
}

function setFilter(text) {
  remember({ filter: text });
  filter();
}

// A tensor without a value always comes last.
function sort() {
  const column = columns[state.column];
  [...byId("tensors").tHead.rows[0].cells].forEach((heading, index) => {
    if (index === state.column) heading.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return (typeof a === "string" ? collator.compare(a, b) : a - b) * (state.descending ? -1 : 1);
  };
  table.sorted = column ? [...facts.tensors].sort(compare) : facts.tensors;
  filter();
}

// A row that is filtered out, or far down, is brought up by its name.
function goToTensor(tensor) {
  remember({ open: [...state.open, tensor.index] });
  const place = () => table.matching.indexOf(tensor);
  if (place() < 0 || place() >= Math.max(table.rows.length, 5 * PAGE)) setFilter(tensor.name);
  if (place() < 0) setFilter("");
  while (table.rows.length <= place()) addRows();
  expand(place(), true);
  table.rows[place()].focus({ preventScroll: true });
  table.rows[place()].scrollIntoView({ block: "center", inline: "start" });
}

const tensorLink = (tensor, text = tensor.name) => link(text, () => goToTensor(tensor), "to-tensor");

function startTable() {
  const headings = columns.map((column, index) => {
    const heading = html("th", column.number ? { class: "number" } : {}, html("button", {}, column.title));
    heading.onclick = () => {
      // Numbers sort largest first at the first click.
      remember({ column: index, descending: state.column === index ? !state.descending : column.number });
      sort();
    };
    return heading;
  });
  byId("tensors").tHead.rows[0].append(...headings, html("th", { class: "faint" }, "Histogram"));
  byId("tensors").closest("section").hidden = !facts.format;
  byId("filter").oninput = ({ target }) => setFilter(target.value);
  byId("skip").onclick = () => byId("after-table").focus();
  byId("more").onclick = () => {
    const first = table.rows.length;
    addRows();
    table.rows[first].focus();
  };
}
