/** Keeps the start and the end of a long text, and says how much was left out between them. */
export function cutMiddle(text: string, maxCharacters: number): string {
  if (text.length <= maxCharacters) return text;
  const half = Math.floor(maxCharacters / 2);
  const gap = `\n[${count(text.length - 2 * half, "character")} left out]\n`;
  return (text.slice(0, half) + gap + text.slice(text.length - half)).toWellFormed();
}

/** One line of at most `maxCharacters`, for titles and labels. */
export function oneLine(text: string, maxCharacters: number): string {
  const line = text
    .trimStart()
    .slice(0, maxCharacters * 8)
    .replace(/\s+/g, " ")
    .trimEnd();
  return (line.length > maxCharacters ? `${line.slice(0, maxCharacters - 1)}…` : line).toWellFormed();
}

/** "12,345". `toLocaleString` would load ICU data, which costs start-up time. */
export function withCommas(amount: number): string {
  return String(amount).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** "1 file", "2,000 lines". */
export function count(amount: number, noun: string): string {
  return `${withCommas(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** The first `max` items, and then "and 3 more". */
export function firstOf(items: readonly string[], max: number): string[] {
  return items.length > max ? [...items.slice(0, max), `and ${withCommas(items.length - max)} more`] : [...items];
}

/** "12 kB", "1,074 MB". */
export function formatSize(bytes: number): string {
  return bytes < 1e6 ? `${withCommas(Math.ceil(bytes / 1e3))} kB` : `${withCommas(Math.round(bytes / 1e6))} MB`;
}

/** One code unit as JSON would escape it: "\u00a0". */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** Rounds down, so that nearly all never reads as all. */
export function percent(part: number, whole: number): string {
  return `${whole > 0 ? Math.floor((part / whole) * 1000) / 10 : 0}%`;
}

/** A last line counts with or without its line ending. */
export function countLines(text: string): number {
  let lines = text === "" || text.endsWith("\n") ? 0 : 1;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) lines++;
  return lines;
}

export function commonPrefixLength(a: string, b: string): number {
  const limit = Math.min(a.length, b.length);
  let length = 0;
  while (length < limit && a.charCodeAt(length) === b.charCodeAt(length)) length++;
  return length;
}

/** It does not reach into the first `prefix` characters of either text. */
export function commonSuffixLength(a: string, b: string, prefix: number): number {
  const limit = Math.min(a.length, b.length) - prefix;
  let length = 0;
  while (length < limit && a.charCodeAt(a.length - 1 - length) === b.charCodeAt(b.length - 1 - length)) length++;
  return length;
}

/** A word as a shell would read it, which is how terminals write a dropped path: 'a b', "a b" or a\ b. */
export function unquoted(word: string): string {
  return word.replace(
    /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs,
    (_, single?: string, double?: string, escaped?: string) =>
      single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? "",
  );
}

/** The first five names, and how many more there are. */
export function nameSome(names: readonly string[]): string {
  return firstOf(names, 5).join(", ");
}

/** `tell`, but a text that has been told before is dropped. */
export function oncePerText(tell: (text: string) => void): (text: string) => void {
  const told = new Set<string>();
  return (text) => {
    if (!told.has(text)) tell(text);
    told.add(text);
  };
}
