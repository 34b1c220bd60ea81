// Talking to the server, and telling a deliberate key from one that came too soon.
// Users' text only ever goes into textContent, so none of it can become markup.

const SEEN_AFTER = 400; // milliseconds. A double tap, or a word's next letter, comes sooner.

export const element = (id) => document.getElementById(id);
export const fromTemplate = (id) => element(id).content.firstElementChild.cloneNode(true);

// A failure of the server's stays in view until a save succeeds. Any other is only a notice.
class Failure extends Error {}

export async function ask(path, change) {
  const headers = { "Content-Type": "application/json" };
  let reply;
  try {
    reply = await fetch(path, change && { method: "PUT", headers, body: JSON.stringify(change) });
  } catch {
    throw new Failure("setsc has stopped, so nothing more is saved. Your earlier answers are safe. Run `setsc label` again.");
  }
  if (!reply.ok) {
    const fault = await reply.json().catch(() => ({ detail: "Open the address that `setsc label` printed last." }));
    throw new Failure(change ? `Not saved. ${fault.detail}` : fault.detail);
  }
  if (change) element("problem").textContent = "";
  return reply.json();
}

let queue = Promise.resolve();
let pending = 0;
let stirredAt = 0; // when the row appeared, or a key was last ignored
let wasIgnored = false;

export function inTurn(action) {
  pending += 1;
  document.body.setAttribute("aria-busy", true);
  element("notice").textContent = "";
  queue = queue.then(action).catch((error) => {
    element(error instanceof Failure ? "problem" : "notice").textContent = error.message;
  }).finally(() => {
    pending -= 1;
    document.body.setAttribute("aria-busy", pending > 0);
  });
}

export function rowAppeared(longerLook = 0) {
  stirredAt = performance.now() + longerLook;
}

// Whether an input may count for the row in view. One that `needsLook` waits until the row can
// have been seen. Once a key is ignored, so are those that follow it without a pause.
export function isDeliberate(needsLook) {
  const isEarly = performance.now() - stirredAt < SEEN_AFTER;
  wasIgnored = pending > 0 || (isEarly && (needsLook || wasIgnored));
  if (wasIgnored) {
    stirredAt = Math.max(stirredAt, performance.now());
    element("notice").textContent = "That came just as the document changed, so it was ignored.";
  }
  return !wasIgnored;
}

export const inWords = (cell) => (cell === "?" ? "unsure" : cell || "no answer");

// Each saved change has a `place`, and the cell `before` and `after` it.
export class Changes {
  #done = [];
  #undone = [];

  // `put` saves a cell in place of the one that `was` there.
  constructor(noun, put) {
    this.noun = noun;
    this.put = put;
  }

  add(change) {
    this.#done.push(change);
    this.#undone = [];
    this.#tell(change.before ? "Changed" : "Saved", change);
  }

  undo() {
    return this.#reverse(this.#done, this.#undone, "undo", "Undone");
  }

  redo() {
    return this.#reverse(this.#undone, this.#done, "redo", "Redone");
  }

  async #reverse(from, to, verb, what) {
    if (!from.length) throw new Error(`There is nothing to ${verb}.`);
    const { place, before, after } = from.at(-1);
    await this.put(place, before, after);
    from.pop();
    to.push({ place, before: after, after: before });
    this.#tell(what, to.at(-1));
    return place;
  }

  #tell(what, { place, before, after }) {
    const was = what === "Saved" ? "" : `${inWords(before)} → `;
    element("status").textContent = `${what} for ${this.noun} ${place + 1}: ${was}${inWords(after)}`;
  }
}

// Ctrl or Cmd with Z undoes, and with Shift and Z, or with Y, redoes.
export function historyAction(event) {
  const key = keyOf(event);
  const isShortcut = event.ctrlKey || event.metaKey;
  if (key === "z") return event.shiftKey ? "redo" : "undo";
  return isShortcut && key === "y" ? "redo" : null;
}

// On a layout without Latin letters, a key counts as what it is on an English one.
export function keyOf(event) {
  const place = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1] ?? { Slash: "/" }[event.code];
  const isLatin = /^[ -~]+$/.test(event.key);
  return (isLatin ? event.key : place ?? event.key).toLowerCase();
}

// A long text scrolls first, and the page once that is at its end.
export function scrollsText(key) {
  const direction = { pagedown: 1, pageup: -1 }[key];
  if (!direction) return false;
  const text = element("text");
  const before = text.scrollTop;
  text.scrollTop += direction * 0.9 * text.clientHeight;
  return text.scrollTop !== before;
}
