// The page on which each document gets its labels.
import { ask, Changes, element, fromTemplate, historyAction, inTurn, isDeliberate, keyOf, rowAppeared, scrollsText } from "./common.js";
import { found } from "./search.js";

const DIGITS = [..."1234567890"];
const LETTERS = [..."acdefghijklmopqrstvwxy"]; // b, n, u and z are the buttons'.

let sheet; // its labels, and how far the labelling has come
let labelKeys;
let lettersSearch; // There are too many labels for the letters, so each only starts a search.
let items; // the list item of each label
let place; // of the row in view
let row;
let draft; // its answer so far: the labels, the stray names to drop, or else "none" or "unsure"
let matches = []; // the labels that the search finds
let highlighted = 0; // which of them Enter takes
const changes = new Changes("document", (where, cell, was) => put(where, { cell, was }));

function savedAnswer() {
  const saysNone = !row.is_empty && !row.labels.length && !row.strays.length;
  const instead = row.is_unsure ? "unsure" : saysNone ? "none" : null;
  return { labels: new Set(row.labels), dropped: new Set(), instead };
}

// Where two people differ, the labels on which they agree are ticked to start with.
function firstDraft() {
  const opinions = Object.values(row.opinions);
  if (!row.is_empty || !opinions.length) return savedAnswer();
  const agreed = [...sheet.labels.keys()].filter((index) => isAgreed(sheet.labels[index].name));
  return { labels: new Set(agreed), dropped: new Set(), instead: null };
}

const isAgreed = (name) => Object.values(row.opinions).every((names) => names.includes(name));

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

const isChanged = () => inWords(draft) !== inWords(firstDraft());

async function show(newPlace) {
  row = await ask(`rows/${newPlace}`);
  place = newPlace;
  draft = firstDraft();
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
  element("chosen").textContent = `Chosen: ${inWords(draft) || "nothing yet"}${inWords(draft) === inWords(savedAnswer()) ? "" : " (not saved yet)"}`;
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
  changes.add({ place, before: row.cell, after: cell });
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
    element("status").textContent += " Every row is answered and saved. Press Ctrl-C in the terminal to finish.";
  }
}

function refuseToLeaveAChange() {
  if (isChanged()) throw new Error("This document has a change that is not saved. Save it, or discard it.");
}

function goTo(newPlace) {
  refuseToLeaveAChange();
  return show(Math.min(Math.max(newPlace, 0), sheet.rows - 1));
}

async function reverse(how) {
  refuseToLeaveAChange();
  await show(await changes[how]());
}

const actions = {
  save: () => isDeliberate(!isChanged()) && inTurn(save),
  none: () => isDeliberate(true) && inTurn(() => answerInstead("none")),
  unsure: () => isDeliberate(true) && inTurn(() => answerInstead("unsure")),
  undo: () => isDeliberate(true) && inTurn(() => reverse("undo")),
  redo: () => isDeliberate(true) && inTurn(() => reverse("redo")),
  back: () => inTurn(() => goTo(place - 1)),
  skip: () => inTurn(() => goTo(place + 1)),
  discard: () => inTurn(() => isChanged() && show(place)),
};
const ACTION_KEYS = {
  enter: "save", "-": "none", "?": "unsure", arrowleft: "back", arrowright: "skip", escape: "discard",
  n: "none", u: "unsure", b: "back",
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
  const hasModifier = event.altKey || event.ctrlKey || event.metaKey;
  const isForAControl = event.target === element("number") || (key === "enter" && event.target.closest("button, summary"));
  if (isForAControl || (hasModifier && !historyAction(event))) return;
  if (scrollsText(key)) return event.preventDefault();
  if (event.repeat) return;
  const label = labelKeys.indexOf(key);
  const startsAName = !hasModifier && label < 0 && /^[\p{L}\p{N}]$/u.test(event.key);
  const action = historyAction(event) ?? ACTION_KEYS[key];
  if (startsAName && (lettersSearch || !action)) {
    if (isDeliberate(!lettersSearch)) return element("search").focus(); // The letter then goes into it.
  } else if (key === "/") element("search").focus();
  else if (action) actions[action]();
  else if (label >= 0) toggle(label, LETTERS.includes(key));
  else return;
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
  const shown = names.map((name) => {
    const label = sheet.labels.find((each) => each.name === name);
    const textContent = label && label.description !== name ? `${name} (${label.description})` : name;
    return Object.assign(document.createElement(isAgreed(name) ? "span" : "mark"), { textContent });
  });
  item.append(`${source}: `, ...(names.length ? shown.flatMap((each) => ["; ", each]).slice(1) : [sheet.no_label]));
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
  for (const [id, action] of Object.entries(actions)) {
    element(id).addEventListener("click", () => {
      element("document").focus({ preventScroll: true }); // Enter then saves, and does not click again.
      action();
    });
  }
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
  lettersSearch = sheet.labels.length > keys.length;
  const digits = sheet.labels.some((label) => /^\d/.test(label.name)) ? [] : DIGITS;
  labelKeys = lettersSearch ? digits : keys.slice(0, sheet.labels.length);
  for (const button of lettersSearch ? document.querySelectorAll("[data-without-letters]") : []) {
    button.querySelector("kbd").textContent = button.dataset.withoutLetters;
    button.removeAttribute("aria-keyshortcuts");
  }
  items = sheet.labels.map(labelItem);
  element("name").textContent = sheet.name;
  element("number").max = sheet.rows;
  place = sheet.rows - 1;
  await showNextOpen();
  listen();
});
