// The documents behind each link. They stand in one random order, and the page holds all of a
// view's documents up to its `end`. So any selection from that part is a fair sample.
"use strict";

const STEP = 30;
const TONES = { 1: " (positive)", "-1": " (negative)", 0: " (unclear)" };
const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");
const data = JSON.parse(byId("data").textContent);
const views = data.views.map(([label, split, choice, count, end]) => (
  { label, split, choice, count, end }
));
const documents = data.documents.map(([id, text, date, groups, labels, tones]) => (
  { id, text, date, groups, labels, tones }
));
const dialog = document.querySelector("dialog");
let shown = STEP;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function addFilter(title, control) {
  const label = element("label", "");
  label.append(element("bdi", title), control);
  byId("filters").append(label);
  control.addEventListener("input", () => {
    shown = STEP;
    if (control.tagName === "SELECT") byId("about").replaceChildren();
    draw();
  });
  return control;
}

function addList(title, names) {
  const list = element("select", "");
  list.append(new Option("Any", ""), ...names.map((name, number) => new Option(name, number)));
  return addFilter(title, list);
}

const labelList = addList("Label", data.labels);
const groupLists = data.splits.map(({ column, choices }) => (
  addList(column, choices.map(([name]) => name))
));
const wordBox = addFilter("Word", Object.assign(element("input", ""), { type: "search", dir: "auto" }));
const chosen = (list) => (list.value === "" ? null : Number(list.value));

function hasLabel(each, label) {
  return label === null || each.labels.includes(label);
}

function liesIn(each, split, choice) {
  if (choice === null) return true;
  const runs = data.splits[split].choices[choice][1];
  const isChosen = (group) => runs.some(([first, last]) => first <= group && group <= last);
  return each.groups[split].some((group) => typeof group === "number" && isChosen(group));
}

// The documents to list, how many they stand for, and whether that number is exact.
function select() {
  const label = chosen(labelList);
  const choices = groupLists.map(chosen);
  const word = wordBox.value.trim().toLowerCase();
  const wider = views.filter((view) => (view.label === null || view.label === label)
    && (view.split === null || view.choice === choices[view.split]));
  const best = wider.reduce((one, other) => (other.end > one.end ? other : one));
  const sample = documents.slice(0, best.end)
    .filter((each) => hasLabel(each, best.label) && liesIn(each, best.split, best.choice));
  const found = sample.filter((each) => hasLabel(each, label)
    && choices.every((choice, split) => liesIn(each, split, choice))
    && each.text.toLowerCase().includes(word));

  const same = wider.find((view) => view.label === label
    && choices.every((choice, split) => choice === null || split === view.split));
  if (same && !word) return { found, count: same.count, isExact: true };
  if (sample.length === best.count) return { found, count: found.length, isExact: true };
  return { found, count: found.length * best.count / sample.length, isExact: false };
}

function describe({ found, count, isExact }) {
  if (isExact && found.length === count) {
    return count === 1 ? "This is the only document." : count ? `These are all ${figure(count)} documents.` : "There is no such document.";
  }
  if (!found.length) return "None of the documents in this page's sample match, though others may.";
  const total = isExact ? figure(count) : `about ${figure(Math.round(Number(count.toPrecision(2))))}`;
  return `This is a random sample of ${figure(found.length)}, which stands for ${total} documents.`;
}

function item(each) {
  const groups = each.groups.flatMap((own, split) => own.map((group) => (
    typeof group === "number" ? data.splits[split].choices[group][0] : group
  )));
  const hasTone = (label) => each.tones.length && label < data.labels.length - 2;
  const labels = each.labels.map((label, n) => (
    data.labels[label] + (hasTone(label) ? TONES[each.tones[n]] : "")
  ));
  const facts = element("div", "", "note facts");
  const all = [each.id, ...new Set([each.date, ...groups]), ...labels];
  facts.append(...all.filter(Boolean).map((fact) => element("bdi", fact)));
  const entry = element("li", "");
  entry.append(Object.assign(element("div", each.text || "(no text)"), { dir: "auto" }), facts);
  return entry;
}

function draw() {
  const selection = select();
  byId("count").textContent = `${describe(selection)} Of a long text, only the start is here.`;
  byId("documents").replaceChildren(...selection.found.slice(0, shown).map(item));
  byId("more").hidden = selection.found.length <= shown;
}

// A finding brings its sentence and its reasons along.
function about(link) {
  const finding = "finding" in link.dataset ? document.querySelector(link.hash) : link.closest(".finding");
  const parts = finding ? [...finding.querySelectorAll("h3, p:not(:has(+ ul))")] : [];
  return parts.map((part) => part.cloneNode(true));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-view]");
  if (!link) return;
  event.preventDefault();
  const view = views[link.dataset.view];
  labelList.value = view.label ?? "";
  groupLists.forEach((list, split) => { list.value = split === view.split ? view.choice : ""; });
  wordBox.value = link.dataset.word ?? "";
  shown = STEP;
  if (!dialog.open) {
    byId("about").replaceChildren(...about(link));
    dialog.showModal();
  }
  draw();
  dialog.scrollTop = 0;
});

byId("more").addEventListener("click", () => {
  shown += STEP;
  draw();
});

// Older browsers print a folded part folded.
addEventListener("beforeprint", () => {
  document.querySelectorAll("details").forEach((part) => { part.open = true; });
});
document.body.classList.add("scripted");
