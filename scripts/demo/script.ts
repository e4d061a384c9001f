// What the demo's stand-in for the model says and does. The picture in the README is a run of the same script.
import type { RequestBody } from "../../src/model/types.js";
import { bash, call } from "../../test/support/fake-api.js";

export const DEMO_PROMPT = "build a tic-tac-toe game for the terminal, with tests";
export const DEMO_COMMAND = "node game.test.mjs";
/** So that the demo also runs where there is no sandbox. */
export const DEMO_FLAGS = ["--permission-mode", "auto", "--allowedTools", `Bash(${DEMO_COMMAND})`];

const GAME = `const LINES = [
  [0, 1, 2], [3, 4, 5], [6, 7, 8],
  [0, 3, 6], [1, 4, 7], [2, 5, 8],
  [0, 4, 8],
];

export function winner(board) {
  return [..."XO"].find((mark) => LINES.some((line) => line.every((cell) => board[cell] === mark)));
}

export function place(board, cell, mark) {
  return board.slice(0, cell) + mark + board.slice(cell + 1);
}

/** Wins if it can, else blocks, else takes the best free cell. */
export function answer(board) {
  const free = [4, 0, 2, 6, 8, 1, 3, 5, 7].filter((cell) => board[cell] === ".");
  const winning = (mark) => free.find((cell) => winner(place(board, cell, mark)));
  return place(board, winning("O") ?? winning("X") ?? free[0], "O");
}
`;

const PLAY = `import { createInterface } from "node:readline";
import { answer, place, winner } from "./game.mjs";

let board = ".........";
const over = () => winner(board) || !board.includes(".");
const draw = () => console.log(board.replace(/\\./g, (_, cell) => cell + 1).replace(/(.)(.)(.)/g, " $1 $2 $3\\n"));

console.log("You are X. Type a number.");
draw();
for await (const line of createInterface({ input: process.stdin })) {
  if (board[line - 1] !== ".") continue;
  board = place(board, line - 1, "X");
  if (!over()) board = answer(board);
  draw();
  if (over()) break;
}
if (over()) console.log(winner(board) ? \`\${winner(board)} wins.\` : "A draw.");
process.stdin.destroy();
`;

const TESTS = `import { answer, winner } from "./game.mjs";

function check(name, actual, expected) {
  console.log(actual === expected ? \`ok    \${name}\` : \`FAIL  \${name}: expected \${expected}, got \${actual}\`);
  if (actual !== expected) process.exitCode = 1;
}

check("a row wins", winner("XXXOO...."), "X");
check("the computer blocks", answer("XX..O...."), "XXO.O....");
check("a rising diagonal wins", winner("XXO.O.O.X"), "O");
`;

type Step = (body: RequestBody) => object;

/** The replies, in order. The words follow what the commands really returned. `delayMs` paces the stream. */
export function demoReplies(delayMs = 0): Step[] {
  const passed = (body: RequestBody): boolean => JSON.stringify(body.messages.at(-1)).includes("(exit code 0)");
  const sawFailure = (body: RequestBody): boolean =>
    JSON.stringify(body.messages.at(-1)).includes("FAIL  a rising diagonal");
  const files = { "game.mjs": GAME, "play.mjs": PLAY, "game.test.mjs": TESTS };
  const fix = { file_path: "game.mjs", old_string: "  [0, 4, 8],\n", new_string: "  [0, 4, 8], [2, 4, 6],\n" };
  const lost = { text: "The tests did not do what this script expects, so the demo stops here." };
  const steps: Step[] = [
    () => ({
      text: "I'll write the rules, a front end and the tests.",
      calls: Object.entries(files).map(([file_path, content]) => ["Write", { file_path, content }]),
    }),
    () => bash(DEMO_COMMAND),
    (body) => (sawFailure(body) ? { text: "I left out one of the two diagonals.", ...call("Edit", fix) } : lost),
    () => bash(DEMO_COMMAND),
    (body) => (passed(body) ? { text: "All three tests pass. Play it with `node play.mjs`." } : lost),
  ];
  return steps.map((step) => (body) => ({ ...step(body), delayMs }));
}
