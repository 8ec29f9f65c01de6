// The graph: Graphviz's drawing, a search, and the details of the chosen box.

const MAX_FOUND = 100;

const frame = byId("graph");
const drawing = frame.querySelector("svg");
const shapeOf = (box) => byId(`box${box.index}`); // null if it is not drawn
const titleOf = (box) => box.name || box.outputs[0]?.[0] || box.path;

function worstOf({ findings = [] }) {
  return ["error", "warning"].find((kind) => findings.some(({ severity }) => severity === kind)) ?? "";
}

const boxLink = (box) => link(`${box.op} ${titleOf(box)}`, () => goToBox(box), `to-box ${worstOf(box)}`);

function inputLine({ name, box, tensor, result }) {
  const [maker, stored] = [facts.boxes[box], facts.tensors[tensor]];
  const type = stored ? `${stored.dtype}${stored.shape}` : (maker?.declared ?? maker?.outputs.find(([made]) => made === name)?.[1]);
  const source = stored ? tensorLink(stored, name) : maker ? link(name, () => goToBox(maker), "to-box") : name || "(omitted)";
  return html("span", {}, source, " ", html("span", { class: "faint" }, type ?? "", result ? " (a subgraph's result)" : ""));
}

const outputLine = ([name, type]) => html("span", {}, name, " ", html("span", { class: "faint" }, type));

function showChosen() {
  const box = facts.boxes[state.box];
  drawing?.querySelector(".chosen")?.classList.remove("chosen");
  byId("chosen").replaceChildren();
  if (!box) return;
  shapeOf(box)?.classList.add("chosen");
  const holder = facts.boxes[box.holder];
  byId("chosen").append(
    html("h3", {}, `${box.op} ${titleOf(box)}`),
    pairs([
      ["Findings", lines(box.findings ?? [], findingLink)],
      ["Type", box.declared],
      ["Inputs", lines(box.inputs, inputLine)],
      ["Outputs", lines(box.outputs, outputLine)],
      ["Used by", lines(box.users ?? [], boxLink)],
      ["Attributes", lines(box.attributes, ([key, value]) => `${key} = ${value}`)],
      ["Inside", holder ? html("span", {}, `${box.body} of `, boxLink(holder)) : box.body],
      ["Path", box.path],
    ]),
  );
}

function choose(box) {
  remember({ box: box.index });
  showChosen();
}

function middleOfFrame() {
  const { left, top } = frame.getBoundingClientRect();
  return [left + frame.clientWidth / 2, top + frame.clientHeight / 2];
}

// Scrolls a point of an element, given as shares of its width and height, to the middle.
function center(element, across = 0.5, down = 0.5) {
  if (!element) return;
  const { left, top, width, height } = element.getBoundingClientRect();
  const [x, y] = middleOfFrame();
  frame.scrollBy(left + across * width - x, top + down * height - y);
}

function goToBox(box) {
  choose(box);
  frame.closest("section").scrollIntoView();
  center(shapeOf(box));
  byId("chosen").focus({ preventScroll: true });
}

function zoom() {
  byId("zoom").value = state.zoom;
  if (!drawing) return;
  const { left, top, width, height } = drawing.getBoundingClientRect();
  const [x, y] = middleOfFrame();
  const chosen = drawing.querySelector(".chosen");
  const [inner, outer] = [chosen?.getBoundingClientRect(), frame.getBoundingClientRect()];
  const isSeen = inner && inner.bottom > outer.top && inner.top < outer.bottom && inner.right > outer.left && inner.left < outer.right;
  drawing.style.width = `${drawing.width.baseVal.value * state.zoom}px`;
  if (isSeen) center(chosen);
  else center(drawing, (x - left) / width, (y - top) / height);
}

function boxText(box) {
  const weights = box.inputs.filter((input) => "tensor" in input).map(({ name }) => name);
  return (box.search ??= [box.op, box.name, ...box.outputs.map(([name]) => name), ...weights].join(" ").toLowerCase());
}

// A box of exactly that name comes first.
function search() {
  byId("search").value = state.search;
  const words = wordsOf(state.search);
  const found = words.length ? facts.boxes.filter((box) => words.every((word) => boxText(box).includes(word))) : [];
  const isExact = (box) => box.name === state.search.trim();
  found.sort((a, b) => isExact(b) - isExact(a));
  for (const shape of frame.querySelectorAll(".found")) shape.classList.remove("found");
  for (const box of found) shapeOf(box)?.classList.add("found");
  byId("found-count").textContent = words.length ? `${whole(found.length)} found` : "";
  byId("found").replaceChildren(lines(found, boxLink, MAX_FOUND));
  return found;
}

function goToNextFound() {
  const found = search();
  if (!found.length) return;
  const next = found[(found.indexOf(facts.boxes[state.box]) + 1) % found.length];
  choose(next);
  center(shapeOf(next));
}

function startGraph() {
  frame.closest("section").hidden = !facts.ops.length;
  byId("search").hidden = byId("side").hidden = !facts.boxes.length;
  byId("search").oninput = ({ target }) => {
    remember({ search: target.value });
    search();
  };
  byId("search").onkeydown = ({ key }) => {
    if (key === "Enter") goToNextFound();
  };
  if (!drawing) return;
  // Graphviz's titles are only the boxes' numbers.
  for (const title of drawing.querySelectorAll("title")) title.remove();
  for (const box of facts.boxes.filter(shapeOf)) {
    shapeOf(box).prepend(svg("title", {}, titleOf(box)));
    shapeOf(box).onclick = () => choose(box);
    if (worstOf(box)) shapeOf(box).classList.add(worstOf(box));
  }
  byId("zoom").parentNode.hidden = false;
  // Browsers limit how often the history may change, so it is told only when the slider rests.
  byId("zoom").onchange = () => remember({});
  byId("zoom").oninput = ({ target }) => {
    state.zoom = Number(target.value);
    zoom();
  };
}
