// Picks the lines that report a failure out of a command's output. One rule serves every tool.

/** A runner's verdict on a test: `not ok`, FAILED, a cross. */
const VERDICT = /^\s*(not ok\b|[✖✗✘×✕] )|\bFAIL(ED|URES?)?\b|\b[1-9]\d* (failed|failing)\b/;
/** A failure's word in capitals or as a label. In lower case and in passing it may be a test's name or a flag. */
const DIAGNOSIS =
  /\b(ERROR|FATAL|ERR!)|(\b(error|fatal|panic|failed)|Error|Exception|Failure)(:\s|:$|\[|\s[A-Z]+\d+:|\s\[\w+\]:)|panicked at|^Traceback|: \*\*\* |undefined reference|Segmentation fault/;
const PASSED = /^\s*(ok\b|[✓✔√] |# Subtest|=== |(--- )?PASS)|\b(ok|PASSED)(\s+\[.*\])?\s*$/;
/** Only the start of a line is judged, which bounds the time that the patterns can take. */
const JUDGED_CHARACTERS = 2048;

/** The indexes of the lines that report a failure. Verdicts come first, since a passing test may log errors too. */
export function findFailures(lines: string[]): number[] {
  const indexes = [...lines.keys()];
  const found = [VERDICT, DIAGNOSIS].flatMap((failure) => indexes.filter((at) => reports(failure, lines[at] ?? "")));
  // A line that repeats an earlier one but for its numbers goes last, so that a retry loop crowds out no other.
  const shapes = new Set<string>();
  const first: number[] = [];
  const repeated: number[] = [];
  for (const index of new Set(found)) {
    const shape = lines[index]?.replace(/\d+/g, "") ?? "";
    (shapes.has(shape) ? repeated : first).push(index);
    shapes.add(shape);
  }
  return [...first, ...repeated];
}

/**
 * The few lines of a failed command's output that a person should see: its end, and before that its first failure if
 * the end names none. A cut output has numbers before the lines from its middle, and they are left out.
 */
export function tellingLines(output: string[], most: number): string[] {
  const lines = output.map((line) => line.replace(/^\d+→/, ""));
  const end = lines.slice(-most);
  const failure = lines.some((line) => reports(VERDICT, line)) ? VERDICT : DIAGNOSIS;
  const first = lines.findIndex((line) => reports(failure, line));
  if (first === -1 || end.some((line) => reports(failure, line))) return end;
  const endLines = Math.floor(most / 2);
  return [...lines.slice(first, first + most - endLines), "…", ...lines.slice(-endLines)];
}

function reports(failure: RegExp, line: string): boolean {
  const start = line.slice(0, JUDGED_CHARACTERS);
  return failure.test(start) && !PASSED.test(start);
}
