// Which labels some letters find, the best first.

const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, " ").trim();

const MATCHES = [
  (text, sought) => text === sought,
  (text, sought) => text.startsWith(sought),
  (text, sought) => text.includes(` ${sought}`),
  (text, sought) => text.includes(sought),
];

// The closer kind of match wins, and then a name over a description, and then the shorter name.
export function found(labels, typed) {
  const sought = folded(typed);
  const shortestFirst = [...labels.keys()].sort((a, b) => labels[a].name.length - labels[b].name.length);
  const places = new Set();
  for (const matches of MATCHES) {
    for (const field of ["name", "description"]) {
      for (const place of shortestFirst) {
        if (matches(folded(labels[place][field]), sought)) places.add(place);
      }
    }
  }
  return [...places];
}
