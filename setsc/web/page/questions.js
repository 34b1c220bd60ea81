// The page on which yes/no questions are answered, one label at a time.
// An open question cannot be skipped: the hard ones would go missing, and flatter the figures.
import { ask, element, inTurn, isDeliberate, keyOf, rowAppeared, scrollsText } from "./common.js";

const ANSWERS = { yes: "yes", no: "no", unsure: "?" };
const KEYS = { y: "yes", n: "no", u: "unsure", "?": "unsure", z: "undo", b: "back", arrowleft: "back", arrowright: "forward" };
const NEW_LABEL_PAUSE = 600; // milliseconds more, so that a new label is read before it is answered

let sheet;
let place; // of the question in view
let row;
let isFinished = false; // The last answer was just given, and a stray key must not replace it.
const saves = []; // to undo, the latest last

const inWords = (answer) => (answer === "?" ? "unsure" : answer);

async function show(newPlace) {
  const formerLabel = row?.label;
  row = await ask(`rows/${newPlace}`);
  place = newPlace;
  finish(false);
  const isNewLabel = Boolean(formerLabel) && row.label !== formerLabel;
  element("question").classList.toggle("new", isNewLabel);
  element("where").textContent = `${isNewLabel ? "Now another label. " : ""}Does this label apply? Question ${row.number} of ${row.count}`;
  element("label").textContent = row.label;
  element("description").textContent = row.description === row.label ? "" : row.description;
  ["before", "passage", "after"].forEach((id, part) => { element(id).textContent = row.parts[part]; });
  for (const [id, answer] of Object.entries(ANSWERS)) element(id).setAttribute("aria-pressed", row.answer === answer);
  if (row.answer === null) element("notice").textContent = `The sheet has “${row.cell}” here, which is no answer.`;
  element("forward").disabled = !row.answer || place + 1 === sheet.rows;
  const done = sheet.rows - sheet.empty.length;
  element("done").textContent = `${done} of ${sheet.rows} answered`;
  element("progress").max = sheet.rows;
  element("progress").value = done;
  if (!sheet.empty.length) element("status").textContent = "All are answered and saved. Stop setsc with Ctrl-C to see the next step.";
  const text = element("text");
  text.scrollTop = row.parts[1] ? element("passage").offsetTop - text.clientHeight / 4 : 0;
  rowAppeared(isNewLabel ? NEW_LABEL_PAUSE : 0);
}

function finish(isSo) {
  isFinished = isSo;
  for (const id of Object.keys(ANSWERS)) element(id).disabled = isSo;
}

async function put(where, answer, was) {
  Object.assign(sheet, await ask(`rows/${where}`, { answer, was }));
}

async function answer(given) {
  await put(place, given, row.cell);
  saves.push({ place, before: row.cell, after: given });
  element("status").textContent = `Saved: ${inWords(given)}`;
  await show(sheet.empty[0] ?? place);
  finish(!sheet.empty.length);
}

async function undo() {
  const last = saves.at(-1);
  if (!last) throw new Error("There is nothing to undo.");
  await put(last.place, last.before, last.after);
  saves.pop();
  element("status").textContent = `Undone: ${inWords(last.after)}`;
  await show(last.place);
}

function act(id) {
  if (id in ANSWERS) {
    if (!isFinished && isDeliberate(true)) inTurn(() => answer(ANSWERS[id]));
  } else if (id === "undo") {
    inTurn(undo);
  } else if (id === "back") {
    inTurn(() => show(Math.max(place - 1, 0)));
  } else {
    inTurn(() => !element("forward").disabled && show(place + 1));
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = keyOf(event);
  if (scrollsText(key)) event.preventDefault();
  if (KEYS[key] && !event.repeat) act(KEYS[key]);
}

inTurn(async () => {
  sheet = await ask("sheet");
  element("name").textContent = sheet.name;
  await show(sheet.empty[0] ?? 0);
  for (const button of document.querySelectorAll("button")) button.addEventListener("click", () => act(button.id));
  document.addEventListener("keydown", onKey);
});
