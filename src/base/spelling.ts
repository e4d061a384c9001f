/** The name that `word` is most likely a slip for, whatever its case. With `prefixes`, the start of a name counts too. */
export function likelyMeant(word: string, names: readonly string[], { prefixes = false } = {}): string | undefined {
  const typed = word.toLowerCase();
  const distanceTo = (name: string): number => (prefixes && name.startsWith(typed) ? 0.5 : editDistance(typed, name));
  return names
    .map((name) => ({ name, distance: distanceTo(name.toLowerCase()) }))
    .filter(({ distance }) => distance <= (typed.length > 4 ? 2 : 1))
    .sort((a, b) => a.distance - b.distance)[0]?.name;
}

/** Letters added, dropped, changed or swapped with a neighbour, counted up to `limit` + 1. */
function editDistance(a: string, b: string, limit = 2): number {
  if (a === "" || b === "") return a.length + b.length;
  if (a[0] === b[0]) return editDistance(a.slice(1), b.slice(1), limit);
  if (limit === 0) return 1;
  const after = (fromA: number, fromB: number): number => editDistance(a.slice(fromA), b.slice(fromB), limit - 1);
  return 1 + Math.min(after(1, 0), after(0, 1), a[0] === b[1] && a[1] === b[0] ? after(2, 2) : after(1, 1));
}
