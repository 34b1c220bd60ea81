// Users' text only ever goes into textContent, so none of it can become markup.
"use strict";

const LABEL_KEYS = [..."1234567890acdefghijklmopqrstvwxy"]; // b, n, u and z are the buttons'.
const element = (id) => document.getElementById(id);

let sheet; // its labels, and how far the labelling has come
let items; // the list item of each label
let place; // of the row in view
let row;
let chosen = new Set();
const saves = []; // to undo, the latest last
let queue = Promise.resolve();

// Actions take turns, so a key that is pressed during a save applies to the next row.
function inTurn(action) {
  queue = queue.then(async () => {
    element("problem").textContent = "";
    try {
      await action();
    } catch (error) {
      element("problem").textContent = error.message;
    }
  });
}

async function ask(path, change) {
  const headers = { "Content-Type": "application/json" };
  let reply;
  try {
    reply = await fetch(path, change && { method: "PUT", headers, body: JSON.stringify(change) });
  } catch {
    throw new Error("setsc has stopped, so nothing more is saved. Your earlier answers are safe. Run `setsc label` again.");
  }
  if (reply.ok) return reply.json();
  const fault = await reply.json().catch(() => ({ detail: "Open the address that `setsc label` printed last." }));
  throw new Error(fault.detail);
}

async function show(newPlace) {
  row = await ask(`rows/${newPlace}`);
  place = newPlace;
  chosen = new Set(row.labels);
  const answer = row.is_empty ? "" : `, answered: ${row.is_unsure ? "unsure" : row.cell}`;
  element("where").textContent = `Document ${place + 1} of ${sheet.rows} (${row.where}${answer})`;
  element("text").textContent = row.text;
  element("text").scrollTop = 0;
  element("opinions").replaceChildren(...Object.entries(row.opinions).map(opinion));
  if (row.strays.length) {
    element("problem").textContent = `Not among the labels: ${row.strays.join(", ")}. Saving replaces that.`;
  }
  draw();
  window.scrollTo(0, 0);
  if (document.activeElement !== element("search")) {
    element("document").blur(); // A screen reader then reads the new text.
    element("document").focus({ preventScroll: true });
  }
}

function opinion([source, names]) {
  const item = document.createElement("li");
  item.textContent = `${source}: ${names.join("; ") || "none"}`;
  return item;
}

function draw() {
  const sought = element("search").value.trim().toLowerCase();
  sheet.labels.forEach((label, index) => {
    items[index].querySelector("input").checked = chosen.has(index);
    items[index].querySelector(".count").textContent = `${sheet.counts[index]} so far`;
    items[index].hidden = !`${label.name} ${label.description}`.toLowerCase().includes(sought);
  });
  const done = sheet.rows - sheet.empty.length;
  element("done").textContent = `${done} of ${sheet.rows} answered`;
  element("progress").max = sheet.rows;
  element("progress").value = done;
  const few = sheet.labels.filter((_, index) => sheet.counts[index] < sheet.few).map((label) => label.name);
  const more = few.length > 12 ? ` and ${few.length - 12} more` : "";
  element("few").textContent = few.length ? `Too few examples so far (under ${sheet.few}): ${few.slice(0, 12).join(", ")}${more}.` : "";
}

function drop(index) {
  for (const other of chosen) {
    if (sheet.labels[other].lineage.includes(index)) chosen.delete(other);
  }
}

// A label brings its parents, and each of them displaces the others of its group.
function add(index) {
  for (const implied of sheet.labels[index].lineage) {
    const group = sheet.labels[implied].group;
    for (const other of chosen) {
      if (group && other !== implied && sheet.labels[other].group === group) drop(other);
    }
    chosen.add(implied);
  }
}

function toggle(index) {
  if (chosen.has(index)) drop(index);
  else add(index);
  draw();
  const names = [...chosen].map((each) => sheet.labels[each].name);
  element("status").textContent = `Chosen: ${names.join("; ") || "nothing yet"}`;
}

async function put(where, change) {
  const { cell, ...progress } = await ask(`rows/${where}`, change);
  Object.assign(sheet, progress);
  return cell;
}

async function answer(change) {
  const cell = await put(place, { ...change, was: row.cell });
  saves.push({ place, before: row.cell, after: cell });
  element("status").textContent = `Saved: ${change.unsure ? "unsure" : cell}`;
  await showNextEmpty();
}

async function showNextEmpty() {
  await show(sheet.empty.find((other) => other > place) ?? sheet.empty[0] ?? place);
  if (!sheet.empty.length) {
    element("status").textContent = "Every row is answered and saved. Press Ctrl-C in the terminal to finish.";
  }
}

const actions = {
  save() {
    if (!chosen.size) throw new Error("Choose a label first, or press n if none applies.");
    return answer({ labels: [...chosen] });
  },
  none: () => answer({ labels: [] }),
  unsure: () => answer({ unsure: true }),
  back: () => show(Math.max(place - 1, 0)),
  skip: () => show(Math.min(place + 1, sheet.rows - 1)),
  async undo() {
    const last = saves.at(-1);
    if (!last) throw new Error("There is nothing to undo.");
    await put(last.place, { restore: last.before, was: last.after });
    saves.pop();
    element("status").textContent = "The last answer is undone.";
    await show(last.place);
  },
};
const ACTION_KEYS = { enter: "save", n: "none", u: "unsure", "?": "unsure", b: "back", arrowleft: "back", arrowright: "skip", z: "undo" };

// A name that starts with the words wins over a description that only holds them.
function bestMatch(sought) {
  const names = sheet.labels.map((label) => label.name.toLowerCase());
  const places = [
    names.indexOf(sought),
    names.findIndex((name) => name.startsWith(sought)),
    items.findIndex((item) => !item.hidden),
  ];
  return places.find((index) => index >= 0);
}

function onSearchKey(event) {
  if (event.key !== "Enter" && event.key !== "Escape") return;
  const sought = element("search").value.trim().toLowerCase();
  if (event.key === "Enter" && sought) {
    const index = bestMatch(sought);
    if (index === undefined) return;
    inTurn(() => toggle(index));
  }
  element("search").value = "";
  element("document").focus({ preventScroll: true });
  draw();
}

function onKey(event) {
  if (event.target === element("search")) return onSearchKey(event);
  const key = event.key.toLowerCase();
  const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const pressesButton = key === "enter" && event.target.tagName === "BUTTON";
  if (isShortcut || pressesButton || event.repeat) return;
  const label = LABEL_KEYS.indexOf(key);
  if (key === "/") element("search").focus();
  else if (key in ACTION_KEYS) inTurn(actions[ACTION_KEYS[key]]);
  else if (label >= 0 && label < items.length) inTurn(() => toggle(label));
  else return;
  event.preventDefault();
}

function labelItem(label, index) {
  const item = element("label").content.firstElementChild.cloneNode(true);
  const about = [label.description === label.name ? "" : label.description];
  if (label.lineage.length > 1) about.push(`(implies ${sheet.labels[label.lineage[1]].name})`);
  if (label.group) about.push(`(one of ${label.group})`);
  item.querySelector("kbd").textContent = LABEL_KEYS[index] ?? "";
  item.querySelector("b").textContent = label.name;
  item.querySelector(".about").textContent = about.join(" ");
  item.querySelector("input").addEventListener("change", () => inTurn(() => toggle(index)));
  return item;
}

inTurn(async () => {
  sheet = await ask("sheet");
  items = sheet.labels.map(labelItem);
  element("labels").replaceChildren(...items);
  element("name").textContent = sheet.name;
  element("search").addEventListener("input", draw);
  for (const [id, action] of Object.entries(actions)) {
    element(id).addEventListener("click", () => inTurn(action));
  }
  document.addEventListener("keydown", onKey);
  place = sheet.rows - 1;
  await showNextEmpty();
});
