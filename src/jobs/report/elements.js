// What all parts of the page use. Text from the file only ever enters text nodes.
"use strict";

const MAX_LISTED = 500; // of findings, bars and pairs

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

function listed(items, render, most = MAX_LISTED) {
  const nodes = items.slice(0, most).flatMap((item) => render(item));
  if (items.length > most) nodes.push(html("p", {}, `and ${whole(items.length - most)} more`));
  return nodes;
}

// Fills an element and reveals its section, if there is anything to show.
function show(id, items, render) {
  byId(id).append(...listed(items, render));
  byId(id).closest("section")?.toggleAttribute("hidden", !items.length);
}

const pair = ([key, value, kind = ""]) =>
  html("div", {}, html("dt", {}, key), html("dd", { class: kind }, value));

const pairs = (items) => html("dl", { class: "pairs" }, ...items.filter(([, value]) => value).map(pair));
const lines = (items, render, most) =>
  items.length ? html("ul", {}, ...listed(items, (item) => html("li", {}, render(item)), most)) : "";
const wordsOf = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);

// The controls are kept in the browser's history, so that Back returns to them.
const state = {};

function remember(changes) {
  history.replaceState(Object.assign(state, changes), "");
}

// A link within the page. Each use is a step in the history.
function link(text, follow, kind = "") {
  const button = html("button", { class: `link ${kind}` }, text);
  button.onclick = () => {
    history.pushState(state, "");
    follow();
  };
  return button;
}
