// The documents behind each link. They stand in one random order, and the page holds all of a
// view's documents up to its `end`. So any selection from that part is a fair sample.
"use strict";

const STEP = 30;
const TONES = ["negative", "unclear", "positive"]; // from -1
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}";
const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");
const data = JSON.parse(byId("data").textContent);
const views = data.views.map(([label, split, choice, tone, word, count, end]) => (
  { label, split, choice, tone, word, count, end }
));
const documents = data.documents.map(([id, text, excerpts, date, rating, groups, labels, tones]) => (
  { id, text, excerpts: new Map(Object.entries(excerpts)), date, rating, groups, labels, tones }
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
const toneList = addList("Tone", TONES);
toneList.parentElement.hidden = !documents.some((each) => each.tones.length);
const wordBox = addFilter("Word", Object.assign(element("input", ""), { type: "search", dir: "auto" }));
const chosen = (list) => (list.value === "" ? null : Number(list.value));

function hasLabel(each, label, tone) {
  const isLabel = (own) => label === null || own === label;
  return (label === null && tone === null)
    || each.labels.some((own, n) => isLabel(own) && (tone === null || each.tones[n] === tone));
}

// In a script without spaces, nothing shows where a word ends.
function wholeWord(word) {
  const edge = new RegExp(`^[${UNSPACED}]`, "u").test(word) ? "(?!)" : `(?![${UNSPACED}])[\\p{L}\\p{M}]`;
  return new RegExp(`(?<!${edge})(${word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})(?!${edge})`, "iu");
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
  const tone = chosen(toneList) === null ? null : chosen(toneList) - 1;
  const choices = groupLists.map(chosen);
  const word = wordBox.value.trim().toLowerCase();
  const pattern = word && wholeWord(word);
  const wider = views.filter((view) => (view.label === null || view.label === label)
    && (view.split === null || view.choice === choices[view.split])
    && (view.tone === null || view.tone === tone) && (!view.word || view.word === word));
  // Only a word's own view was found in the whole texts.
  const ofTheWord = wider.filter((view) => view.word);
  const best = (ofTheWord.length ? ofTheWord : wider).reduce((one, other) => (other.end > one.end ? other : one));
  const sample = documents.slice(0, best.end).filter((each) => hasLabel(each, best.label, best.tone)
    && liesIn(each, best.split, best.choice) && (!best.word || each.excerpts.has(word)));
  const selected = sample.filter((each) => hasLabel(each, label, tone)
    && choices.every((choice, split) => liesIn(each, split, choice)));
  const found = selected.filter((each) => !word || best.word || pattern.test(each.text));

  const same = wider.find((view) => view.label === label && view.tone === tone && view.word === word
    && choices.every((choice, split) => choice === null || split === view.split));
  const isPartial = word && !best.word && selected.some((each) => each.text.endsWith("…"));
  const isExact = Boolean(same) || sample.length === best.count;
  const count = same?.count ?? found.length * best.count / (sample.length || 1);
  return { found, count, isExact, isPartial, word, pattern };
}

function describe({ found, count, isExact, isPartial }) {
  if (isPartial) return `The word is in ${figure(found.length)} of the texts in this page's sample, which has only the start of a long one. Others may hold it too.`;
  if (isExact && found.length === count) {
    return count === 1 ? "This is the only document." : count ? `These are all ${figure(count)} documents.` : "There is no such document.";
  }
  if (!found.length) return "None of the documents in this page's sample match, though others may.";
  const total = isExact ? figure(count) : `about ${figure(Math.round(Number(count.toPrecision(2))))}`;
  return `This is a random sample of ${figure(found.length)}, which stands for ${total} documents.`;
}

// From a little before the word, which is marked.
function marked(each, { word, pattern }) {
  if (!word) return [each.text || "(no text)"];
  const [before, ...rest] = (each.excerpts.get(word) ?? each.text).split(pattern);
  const start = before.length > 200 ? `…${[...before].slice(-120).join("")}` : before;
  return [start, ...rest].map((part, n) => (n % 2 ? element("mark", part) : part));
}

function item(each, selection) {
  const groups = each.groups.flatMap((own, split) => own.map((group) => (
    typeof group === "number" ? data.splits[split].choices[group][0] : group
  )));
  const hasTone = (label) => each.tones.length && label < data.labels.length - 2;
  const labels = each.labels.map((label, n) => (
    data.labels[label] + (hasTone(label) ? ` (${TONES[each.tones[n] + 1]})` : "")
  ));
  const facts = element("div", "", "note facts");
  const all = [each.id, ...new Set([each.date, ...groups]), each.rating && `${data.outcome}: ${each.rating}`, ...labels];
  facts.append(...all.filter(Boolean).map((fact) => element("bdi", fact)));
  const entry = element("li", "");
  const text = Object.assign(element("div", ""), { dir: "auto" });
  text.append(...marked(each, selection));
  entry.append(text, facts);
  return entry;
}

function draw() {
  const selection = select();
  byId("count").textContent = describe(selection);
  byId("documents").replaceChildren(...selection.found.slice(0, shown).map((each) => item(each, selection)));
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
  toneList.value = view.tone === null ? "" : view.tone + 1;
  wordBox.value = view.word;
  shown = STEP;
  if (!dialog.open) {
    byId("about").replaceChildren(...about(link));
    dialog.showModal();
    history.pushState({ isListing: true }, "");
  }
  draw();
  dialog.scrollTop = 0;
});

// The list is a step in the browser's history, so Back closes it and stays on the page.
addEventListener("popstate", () => dialog.close());
dialog.addEventListener("close", () => !dialog.open && history.state?.isListing && history.back());

byId("more").addEventListener("click", () => {
  shown += STEP;
  draw();
});

// Older browsers print a folded part folded.
addEventListener("beforeprint", () => {
  document.querySelectorAll("details").forEach((part) => { part.open = true; });
});
document.body.classList.add("scripted");
