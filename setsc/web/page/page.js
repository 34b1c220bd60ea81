// The page on which each document gets its labels.
import { ask, element, fromTemplate, inTurn, isDeliberate, keyOf, rowAppeared, scrollsText } from "./common.js";
import { found } from "./search.js";

const DIGITS = [..."1234567890"];
const LETTERS = [..."acdefghijklmopqrstvwxy"]; // b, n, u and z are the buttons'.

let sheet; // its labels, and how far the labelling has come
let labelKeys; // Where there are too many labels for the letters, a letter starts a search.
let items; // the list item of each label
let place; // of the row in view
let row;
let draft; // its answer so far: the labels, the stray names to drop, or else "none" or "unsure"
let matches = []; // the labels that the search finds
let highlighted = 0; // which of them Enter takes
const saves = []; // to undo, the latest last

function savedAnswer() {
  const saysNone = !row.is_empty && !row.labels.length && !row.strays.length;
  const instead = row.is_unsure ? "unsure" : saysNone ? "none" : null;
  return { labels: new Set(row.labels), dropped: new Set(), instead };
}

// A name may be only a code, so a short description goes with it.
function described({ name, description }) {
  return description === name || description.length > 40 ? name : `${name} (${description})`;
}

function inWords({ labels, dropped, instead }) {
  if (instead) return instead === "none" ? sheet.no_label : "unsure";
  const names = [...labels].sort((a, b) => a - b).map((index) => described(sheet.labels[index]));
  const strays = row.strays.filter((name, at) => !dropped.has(name) && !labels.has(row.resembled[at]));
  return [...names, ...strays].join("; ");
}

const isChanged = () => inWords(draft) !== inWords(savedAnswer());

async function show(newPlace) {
  row = await ask(`rows/${newPlace}`);
  place = newPlace;
  draft = savedAnswer();
  const answer = row.is_empty ? "" : `, answered: ${row.is_unsure ? "unsure" : row.cell}`;
  element("where").textContent = `Document ${place + 1} of ${sheet.rows} (${row.where}${answer})`;
  element("text").textContent = row.text;
  element("text").scrollTop = 0;
  element("opinions").replaceChildren(...Object.entries(row.opinions).map(opinionItem));
  element("strays").replaceChildren(...row.strays.map(strayItem));
  element("overview").open = false;
  if (row.fault) element("notice").textContent = row.fault;
  element("document").blur(); // A screen reader then reads the new text.
  endSearch();
  window.scrollTo(0, 0);
  rowAppeared();
}

function draw() {
  sheet.labels.forEach((_, index) => {
    items[index].querySelector("input").checked = draft.labels.has(index);
    items[index].querySelector(".count").textContent = `${sheet.counts[index]} so far`;
  });
  element("chosen").textContent = `Chosen: ${inWords(draft) || "nothing yet"}${isChanged() ? " (not saved yet)" : ""}`;
  element("discard").disabled = !isChanged();
  const done = sheet.rows - sheet.empty.length;
  element("done").textContent = `${done} of ${sheet.rows} answered`;
  element("progress").max = sheet.rows;
  element("progress").value = done;
  const few = sheet.labels.filter((_, index) => sheet.counts[index] < sheet.few).map((label) => label.name);
  const more = few.length > 12 ? ` and ${few.length - 12} more` : "";
  element("few").textContent = few.length ? `Too few examples so far (under ${sheet.few}): ${few.slice(0, 12).join(", ")}${more}.` : "";
}

function drop(index) {
  for (const other of draft.labels) {
    if (sheet.labels[other].lineage.includes(index)) draft.labels.delete(other);
  }
}

// A label brings its parents, and each of them displaces the others of its group.
function add(index) {
  for (const implied of sheet.labels[index].lineage) {
    const group = sheet.labels[implied].group;
    for (const other of draft.labels) {
      if (group && other !== implied && sheet.labels[other].group === group) drop(other);
    }
    draft.labels.add(implied);
  }
}

function toggle(index, needsLook = false) {
  if (isDeliberate(needsLook)) {
    element("notice").textContent = "";
    draft.instead = null;
    if (draft.labels.has(index)) drop(index);
    else add(index);
  }
  draw();
}

async function put(where, change) {
  const { cell, ...progress } = await ask(`rows/${where}`, change);
  Object.assign(sheet, progress);
  return cell;
}

async function save() {
  if (!draft.labels.size && !draft.instead) throw new Error("Choose a label first, or None if no label applies.");
  const change = { labels: [...draft.labels], dropped: [...draft.dropped], unsure: draft.instead === "unsure" };
  const cell = await put(place, { ...change, was: row.cell });
  saves.push({ place, before: row.cell, after: cell });
  element("status").textContent = `Saved for document ${place + 1}: ${change.unsure ? "unsure" : cell}`;
  await showNextOpen();
}

// One key is enough to answer an untouched row, but not to replace what it has.
function answerInstead(word) {
  const former = (draft.instead ? "" : inWords(draft)) || row.cell;
  draft = { labels: new Set(), dropped: new Set(), instead: word };
  draw();
  if (former && isChanged()) throw new Error(`This would replace ${former}. Save to confirm it, or discard it.`);
  return save();
}

async function showNextOpen() {
  await show(sheet.empty.find((other) => other > place) ?? sheet.empty[0] ?? place);
  if (!sheet.empty.length) {
    element("status").textContent = "Every row is answered and saved. Press Ctrl-C in the terminal to finish.";
  }
}

function refuseToLeaveAChange() {
  if (isChanged()) throw new Error("This document has a change that is not saved. Save it, or discard it.");
}

function goTo(newPlace) {
  refuseToLeaveAChange();
  return show(Math.min(Math.max(newPlace, 0), sheet.rows - 1));
}

async function undo() {
  refuseToLeaveAChange();
  const last = saves.at(-1);
  if (!last) throw new Error("There is nothing to undo.");
  await put(last.place, { restore: last.before, was: last.after });
  saves.pop();
  element("status").textContent = `Undone for document ${last.place + 1}: ${last.after}`;
  await show(last.place);
}

const actions = {
  save: () => isDeliberate(!isChanged()) && inTurn(save),
  none: () => isDeliberate(true) && inTurn(() => answerInstead("none")),
  unsure: () => isDeliberate(true) && inTurn(() => answerInstead("unsure")),
  undo: () => isDeliberate(false) && inTurn(undo),
  back: () => inTurn(() => goTo(place - 1)),
  skip: () => inTurn(() => goTo(place + 1)),
  discard: () => inTurn(() => isChanged() && show(place)),
};
const ACTION_KEYS = {
  enter: "save", n: "none", u: "unsure", "?": "unsure", z: "undo",
  b: "back", arrowleft: "back", arrowright: "skip", escape: "discard",
};

function drawSearch() {
  const typed = element("search").value.trim();
  matches = typed ? found(sheet.labels, typed) : [];
  const best = items[matches[highlighted]];
  element("labels").replaceChildren(...(typed ? matches.map((index) => items[index]) : items));
  for (const item of items) item.classList.toggle("highlighted", item === best);
  element("search").setAttribute("aria-activedescendant", best?.id ?? "");
  best?.scrollIntoView({ block: "nearest" });
}

function endSearch() {
  element("search").value = "";
  element("document").focus({ preventScroll: true });
  drawSearch();
  draw();
}

function onSearchKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step && matches.length) {
    event.preventDefault();
    highlighted = (highlighted + step + matches.length) % matches.length;
    drawSearch();
  } else if (event.key === "Enter" && matches.length) {
    toggle(matches[highlighted]);
    endSearch();
  } else if (event.key === "Enter" && element("search").value.trim()) {
    element("notice").textContent = "No label has those letters.";
  } else if (event.key === "Enter" || event.key === "Escape") {
    endSearch();
  }
}

function onKey(event) {
  if (event.target === element("search")) return onSearchKey(event);
  const key = keyOf(event);
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const isForAControl = event.target === element("number") || (key === "enter" && event.target.closest("button, summary"));
  if (isShortcut || isForAControl) return;
  if (scrollsText(key)) return event.preventDefault();
  if (event.repeat) return;
  const label = labelKeys.indexOf(key);
  const isLetter = LETTERS.includes(key);
  if (key === "/") element("search").focus();
  else if (key in ACTION_KEYS) actions[ACTION_KEYS[key]]();
  else if (label >= 0) toggle(label, isLetter);
  else if (!isLetter) return;
  else if (isDeliberate(true)) return element("search").focus(); // The letter then goes into it.
  event.preventDefault();
}

function labelItem(label, index) {
  const item = fromTemplate("label");
  const about = [label.description === label.name ? "" : label.description];
  if (label.lineage.length > 1) about.push(`(implies ${sheet.labels[label.lineage[1]].name})`);
  if (label.group) about.push(`(one of ${label.group})`);
  item.id = `label-${index}`;
  item.querySelector("kbd").textContent = labelKeys[index] ?? "";
  item.querySelector("b").textContent = label.name;
  item.querySelector(".about").textContent = about.join(" ");
  item.querySelector("input").addEventListener("change", () => toggle(index));
  return item;
}

function opinionItem([source, names]) {
  const item = document.createElement("li");
  item.textContent = `${source}: ${names.join("; ") || sheet.no_label}`;
  return item;
}

function strayItem(name, at) {
  const item = fromTemplate("stray");
  const like = sheet.labels[row.resembled[at]];
  const or = like ? `, or choose ${like.name}` : "";
  item.querySelector("span").textContent = `“${name}” is not among the labels. It stays unless you untick it${or}.`;
  item.querySelector("input").addEventListener("change", () => {
    if (!draft.dropped.delete(name)) draft.dropped.add(name);
    draw();
  });
  return item;
}

function answerItem(answered) {
  const item = fromTemplate("answer");
  item.querySelector(".quiet").textContent = answered.place + 1;
  item.querySelector("b").textContent = answered.cell;
  item.querySelector(".start").textContent = answered.text;
  item.querySelector("button").addEventListener("click", () => inTurn(() => goTo(answered.place)));
  return item;
}

async function listAnswered() {
  element("answered").replaceChildren(...(await ask("answered")).map(answerItem));
}

function listen() {
  for (const [id, action] of Object.entries(actions)) element(id).addEventListener("click", action);
  element("search").addEventListener("input", () => {
    highlighted = 0;
    drawSearch();
  });
  element("go").addEventListener("submit", (event) => {
    event.preventDefault();
    const number = element("number").valueAsNumber;
    element("number").value = "";
    inTurn(() => goTo(number - 1));
  });
  element("overview").addEventListener("toggle", () => element("overview").open && inTurn(listAnswered));
  document.addEventListener("keydown", onKey);
  window.addEventListener("beforeunload", (event) => isChanged() && event.preventDefault());
}

inTurn(async () => {
  sheet = await ask("sheet");
  const keys = [...DIGITS, ...LETTERS];
  labelKeys = sheet.labels.length > keys.length ? DIGITS : keys.slice(0, sheet.labels.length);
  items = sheet.labels.map(labelItem);
  element("name").textContent = sheet.name;
  element("number").max = sheet.rows;
  place = sheet.rows - 1;
  await showNextOpen();
  listen();
});
