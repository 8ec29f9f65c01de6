// Joins the facts to each other, shows the top of the page, and starts the other parts.

const MAX_PICTURES = 8; // at the top; every other one is in its tensor's details

// Gives each tensor and box its index and the boxes that take it.
function joinUsers() {
  for (const items of [facts.tensors, facts.boxes, facts.findings]) items.forEach((item, index) => (item.index = index));
  for (const box of facts.boxes)
    for (const input of box.inputs)
      for (const source of [facts.tensors[input.tensor], facts.boxes[input.box]])
        if (source && source.users?.at(-1) !== box) (source.users ??= []).push(box);
}

// A finding is about the innermost part on its path, or else about the part of its name.
function joinFindings() {
  if (!facts.findings.length) return;
  const parts = [...facts.tensors, ...facts.boxes];
  const byPath = new Map(parts.map((part) => [part.path, part]));
  const makers = facts.boxes.flatMap((box) => box.outputs.map(([name]) => [name, box]));
  const byName = new Map([...makers, ...parts.map((part) => [part.name, part]).reverse()]);
  for (const finding of facts.findings) {
    for (let path = finding.path; path && !finding.part; path = path.slice(0, Math.max(0, path.lastIndexOf("."))))
      finding.part = byPath.get(path);
    if (finding.name) finding.part ??= byName.get(finding.name);
    if (finding.part) (finding.part.findings ??= []).push(finding);
  }
}

function findingLink({ index, severity, message }) {
  return index < MAX_LISTED ? link(message, () => byId("findings").children[index].focus(), `to-finding ${severity}`) : message;
}

function finding({ severity, name, path, offset, message, part }) {
  const where = name && name !== path ? `'${name}' in ${path}` : path;
  const place = [where, offset < 0 ? "" : `byte ${offset}`].filter(Boolean).join(" at ");
  const lead = !part
    ? html("span", { class: "faint" }, place)
    : part.dtype
      ? tensorLink(part, place)
      : link(place, () => goToBox(part), "to-box");
  return html("li", { tabindex: -1 }, html("b", { class: severity }, severity), " ", lead, ` ${message}`);
}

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
  showBars(id, bars.sort((a, b) => b[1] - a[1]), (bytes) => `${size(bytes)} (${shareOf(bytes)})`);
}

function verdict() {
  const errors = facts.findings.filter(({ severity }) => severity === "error").length;
  if (errors) return [counted(errors, "error"), "error"];
  return facts.findings.length ? [counted(facts.findings.length, "warning"), "warning"] : ["no faults", "good"];
}

function flagged(label) {
  const word = label.toLowerCase();
  const count = facts.tensors.filter(flags.get(word)).length;
  const follow = () => {
    setFilter(word);
    byId("filter").focus({ preventScroll: true });
    byId("filter").closest("section").scrollIntoView();
  };
  return count ? [[label, link(`in ${counted(count, "tensor")}`, follow, "error")]] : [];
}

function showSummary() {
  document.title = byId("file").textContent = facts.file;
  const nodes = sum(facts.ops.map(([, count]) => count));
  const contents = [
    ["Format", facts.format],
    ["Tensors", whole(facts.tensors.length)],
    ["Stored values", whole(sum(facts.tensors.map((tensor) => tensor.nnz ?? tensor.count)))],
    ["Tensor bytes", size(allBytes)],
    ...(nodes ? [["Nodes", whole(nodes)]] : []),
  ];
  const opening = facts.format ? contents : [["File", "cannot be opened", "error"]];
  show("summary", [...opening, ["Verify", ...verdict()], ...flagged("NaN"), ...flagged("Inf")], pair);
}

function restore() {
  Object.assign(state, { filter: "", column: -1, descending: false, open: [], search: "", box: -1, zoom: 1 }, history.state);
  sort();
  search();
  showChosen();
  zoom();
  center(frame.querySelector(".chosen"));
}

joinUsers();
joinFindings();
showSummary();
show("findings", facts.findings, finding);
showBytes("by-name", (tensor) => tensor.name.replace(/\d+/g, "*"));
showBytes("by-type", (tensor) => `${kindOf(tensor)} ${tensor.role}`);
showBars("ops", facts.ops, whole);
show("pictures", facts.tensors.filter((tensor) => tensor.picture).slice(0, MAX_PICTURES), picture);
for (const id of ["inputs", "outputs", "properties", "metadata"]) show(id, facts[id], pair);
startTable();
startGraph();
center(frame.querySelector(".end") ?? frame.querySelector(".node"));
restore();
addEventListener("popstate", restore);
// Not every browser lets the keyboard reach a list that scrolls.
for (const list of document.querySelectorAll("#findings, .bars, .cards .pairs"))
  if (list.scrollHeight > list.clientHeight) list.tabIndex = 0;
