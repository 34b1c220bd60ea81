// The page on which yes/no questions are answered, one label at a time.
// An open question cannot be skipped: the hard ones would go missing, and flatter the figures.
import { ask, Changes, element, historyAction, inTurn, inWords, isDeliberate, keyOf, rowAppeared, scrollsText } from "./common.js";

const ANSWERS = { yes: "yes", no: "no", unsure: "?" };
const KEYS = { y: "yes", n: "no", u: "unsure", "?": "unsure", enter: "confirm", b: "back", arrowleft: "back", arrowright: "forward" };
const NEW_LABEL_PAUSE = 600; // milliseconds more, so that a new label is read before it is answered

let sheet;
let place; // of the question in view
let row;
let proposed = null; // an answer that would replace the saved one, and so waits to be confirmed
const changes = new Changes("question", put);

async function show(newPlace) {
  const formerLabel = row?.label;
  row = await ask(`rows/${newPlace}`);
  place = newPlace;
  propose(null);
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
  if (!sheet.empty.length && !element("status").textContent.includes("All are")) element("status").textContent += " All are answered and saved. Stop setsc with Ctrl-C to see the next step.";
  const text = element("text");
  text.scrollTop = row.parts[1] ? element("passage").offsetTop - text.clientHeight / 4 : 0;
  rowAppeared(isNewLabel ? NEW_LABEL_PAUSE : 0);
}

function propose(given) {
  proposed = given;
  element("confirm").hidden = !given;
}

async function put(where, cell, was) {
  Object.assign(sheet, await ask(`rows/${where}`, { cell, was }));
}

async function answer(given) {
  if (row.answer && row.answer !== given) {
    propose(given);
    throw new Error(`This would change ${inWords(row.answer)} to ${inWords(given)}. Confirm it, or move on.`);
  }
  await save(given);
}

async function save(given) {
  if (row.answer !== given) {
    await put(place, given, row.cell);
    changes.add({ place, before: row.cell, after: given });
  }
  await show(sheet.empty[0] ?? place);
}

function act(id) {
  if (id in ANSWERS) {
    if (isDeliberate(true)) inTurn(() => answer(ANSWERS[id]));
  } else if (id === "confirm") {
    inTurn(() => proposed && save(proposed));
  } else if (id === "undo" || id === "redo") {
    if (isDeliberate(true)) inTurn(async () => show(await changes[id]()));
  } else if (id === "back") {
    inTurn(() => show(Math.max(place - 1, 0)));
  } else {
    inTurn(() => !element("forward").disabled && show(place + 1));
  }
}

function onKey(event) {
  const key = keyOf(event);
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const action = historyAction(event) ?? (!hasModifier && KEYS[key]);
  if (action === "confirm" && !proposed) return;
  if (scrollsText(key) || action) event.preventDefault();
  if (action && !event.repeat) act(action);
}

inTurn(async () => {
  sheet = await ask("sheet");
  element("name").textContent = sheet.name;
  await show(sheet.empty[0] ?? 0);
  for (const button of document.querySelectorAll("button")) button.addEventListener("click", () => act(button.id));
  document.addEventListener("keydown", onKey);
});
