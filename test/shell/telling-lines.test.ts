import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { callRows } from "../../src/frontends/repl/render/call.js";
import { tellingLines } from "../../src/shell/failure-lines.js";
import { commandDetails } from "../../src/shell/outcome.js";

const passes = Array.from({ length: 20 }, (_, n) => `ok ${n} - throws Error: on bad input`);

test.each([
  ["no failure", [...passes, "a", "b"], ["a", "b"]],
  ["a verdict before a diagnosis", ["ERROR logged", "not ok 2", ...passes, "# fail 1"], ["not ok 2", "…", "# fail 1"]],
  ["a diagnosis alone", ["a.c:1: error: no", ...passes, "Stop."], ["a.c:1: error: no", "…", "Stop."]],
  ["an error of Node's with a code", ["TypeError [ERR_X]: no", ...passes, "}"], ["TypeError [ERR_X]: no", "…", "}"]],
  ["a summary that names it", ["t FAILED", ...passes, "FAILED t - why", "1 failed"], ["FAILED t - why", "1 failed"]],
])("the lines shown of an output with %s", (_, lines, shown) => {
  expect(tellingLines(lines, 2)).toEqual(shown);
});

test("the screen shows the failure from the middle of a cut output, and not the path of the whole", () => {
  const cut = ["[lines 21-158 left out]", "159→not ok 4 - adds", "160→  expected: 2", "[lines 161-444 left out]"];
  const text = ["(exit code 1)", ...passes, ...cut, ...passes, "# fail 1", "The whole output is in /spill"].join("\n");
  const details = { command: { exitCode: 1, durationMs: 1, spillPath: "/spill" } };
  const rows = callRows({ id: "1", name: "Bash", label: "npm test", status: "failed", text, details }, 1, 80, true);
  expect(stripVTControlCharacters(rows.join("\n"))).toMatch(
    /FAILED exit 1.*\n +not ok 4 - adds\n +expected: 2\n[^…]* +…\n[^…]* +# fail 1\n +\(cut; \/out 1 shows all\)$/,
  );
});

test.each([
  [{ interrupted: true, timedOut: false }, "stopped"],
  [{ interrupted: false, timedOut: true }, "TIMED OUT"],
])("a command that ended with %o shows %s", (ending, shown) => {
  const details = { command: commandDetails({ ...ending, output: "", durationMs: 1 }) };
  const [row] = callRows({ id: "1", name: "Bash", label: "sleep 9", status: "failed", text: "", details }, 1, 80, true);
  expect(row).toContain(shown);
});
