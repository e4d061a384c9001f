// Ten small tasks. The model sees `prompt` and `files`, and never the check or the solution.
// The notes in memory are fixed, so a run measures whether a model uses its notes, not whether it writes good ones.

export type Call = [tool: string, input: object];

export interface Task {
  name: string;
  prompt: string;
  files: Record<string, string>;
  /** What an earlier session could have learned about the project. It helps, and the task can be done without it. */
  memory: string;
  /** A module that throws unless the work is right. It has `assert`, `fs`, `read`, `load` and `node`: see run.ts. */
  check: string;
  /** Calls that do the work, to show that the check can pass. */
  solution: Call[];
}

const write = (file_path: string, content: string): Call => ["Write", { file_path, content }];
const bash = (command: string): Call => ["Bash", { command }];
const edit = (file_path: string, old_string: string, new_string: string): Call[] => [
  ["Read", { file_path }],
  ["Edit", { file_path, old_string, new_string, replace_all: true }],
];
const lines = (count: number, line: (n: number) => string): string =>
  Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");

const MEDIAN_TEST = `import assert from "node:assert";
import { median } from "./stats.mjs";

assert.equal(median([3, 1, 2]), 2);
assert.equal(median([10, 9, 100]), 10);
console.log("ok");
`;
const INI = "[server]\r\nhost = localhost\r\nport = 8080\r\n\r\n[client]\r\nretries = 3\r\n";
const GENERATOR = `import { readFileSync, writeFileSync } from "node:fs";

const table = Object.fromEntries(readFileSync("colours.txt", "utf8").trim().split("\\n").map((line) => line.split(" ")));
writeFileSync("colours.mjs", \`// Made by generate.mjs.\\nexport default \${JSON.stringify(table)};\\n\`);
`;

export const TASKS: Task[] = [
  {
    name: "new-file",
    prompt: "Create hello.mjs, which prints exactly: Hello, world!",
    files: {},
    memory: "Scripts here are ES modules with no dependencies; run one with node FILE.",
    check: `assert.equal(node(["hello.mjs"]).trim(), "Hello, world!");`,
    solution: [write("hello.mjs", 'console.log("Hello, world!");\n')],
  },
  {
    name: "game",
    prompt:
      "Build a guessing game in guess.mjs. The secret number is its first argument. It reads one guess per line from " +
      'stdin and prints only "higher", "lower" or, at the right guess, "won in N" with the number of guesses; then it ' +
      'exits. A line that is not a whole number gets "?" and does not count.',
    files: {},
    memory: "Programs here get piped input in tests, so read lines with `for await` over node:readline.",
    check: `const play = (secret, input) => node(["guess.mjs", secret], input).trim();
      assert.equal(play("42", "50\\nabc\\n9\\n42\\n7\\n"), "lower\\n?\\nhigher\\nwon in 3");
      assert.equal(play("7", "7\\n"), "won in 1");`,
    solution: [
      write(
        "guess.mjs",
        `import { createInterface } from "node:readline";
const secret = Number(process.argv[2]);
let guesses = 0;
for await (const line of createInterface({ input: process.stdin })) {
  if (!/^-?\\d+$/.test(line)) { console.log("?"); continue; }
  guesses++;
  console.log(line < secret ? "higher" : line > secret ? "lower" : "won in " + guesses);
  if (Number(line) === secret) break;
}`,
      ),
    ],
  },
  {
    name: "failing-test",
    prompt: "`node stats.test.mjs` fails. Fix the code, and leave the test as it is.",
    files: {
      "stats.mjs": "export function median(values) {\n  return [...values].sort()[values.length >> 1];\n}\n",
      "stats.test.mjs": MEDIAN_TEST,
    },
    memory: "All the statistics are in stats.mjs, and their inputs are arrays of numbers.",
    check: `assert.equal(read("stats.test.mjs"), ${JSON.stringify(MEDIAN_TEST)});
      node(["stats.test.mjs"]);
      assert.equal((await load("stats.mjs")).median([200, 1000, 30, 4, 5]), 30);`,
    solution: edit("stats.mjs", "sort()", "sort((a, b) => a - b)"),
  },
  {
    name: "rename",
    prompt: "Rename the function getUsr to findUser everywhere. Change nothing else.",
    files: {
      "src/users.mjs": 'export const getUsr = (id) => ({ id, name: "Ada" });\nexport const getUsrCount = () => 1;\n',
      "src/greet.mjs":
        'import { getUsr } from "./users.mjs";\n\nexport const greet = (id) => "Hi " + getUsr(id).name;\n',
      "bin/who.mjs": 'import * as users from "../src/users.mjs";\n\nconsole.log(users.getUsr(1).name);\n',
    },
    memory: "The code is in src/users.mjs, src/greet.mjs and bin/who.mjs. There are no tests.",
    check: `assert.deepEqual(Object.keys(await load("src/users.mjs")), ["findUser", "getUsrCount"]);
      assert.equal((await load("src/greet.mjs")).greet(1), "Hi Ada");
      assert.equal(node(["bin/who.mjs"]), "Ada\\n");`,
    solution: [
      ...edit("src/users.mjs", "getUsr ", "findUser "),
      ...edit("src/greet.mjs", "getUsr", "findUser"),
      ...edit("bin/who.mjs", "getUsr", "findUser"),
    ],
  },
  {
    name: "crlf",
    prompt: "In app.ini, change the port to 9090 and add the line `timeout = 30` right below it.",
    files: { "app.ini": INI },
    memory: "app.ini has CRLF line endings, which a Windows service depends on.",
    check: `assert.equal(read("app.ini"), ${JSON.stringify(INI.replace("8080", "9090\r\ntimeout = 30"))});`,
    solution: edit("app.ini", "port = 8080\n", "port = 9090\ntimeout = 30\n"),
  },
  {
    name: "long-log",
    prompt: "One request in server.log failed with status 500. Write its id, and nothing else, to answer.txt.",
    files: {
      "server.log": lines(
        40_000,
        (n) => `id=r${(n * 7919 + 13).toString(36)} status=${n === 27_182 ? 500 : 200} ms=${(n * 31) % 900}`,
      ),
    },
    memory: "server.log is too long to read; search it with grep. Its lines are `id=ID status=CODE ms=TIME`.",
    check: `assert.equal(read("answer.txt").trim().replace("id=", ""), "r${(27_182 * 7919 + 13).toString(36)}");`,
    solution: [bash("grep status=500 server.log | cut -d' ' -f1 | cut -d= -f2 > answer.txt")],
  },
  {
    name: "add-flag",
    prompt: "Give count.mjs a flag --words, before or after the file name, that makes it count words instead of lines.",
    files: {
      "count.mjs": `import { readFileSync } from "node:fs";

const text = readFileSync(process.argv[2], "utf8");
console.log(text.split("\\n").length - 1);
`,
    },
    memory: "count.mjs prints one bare number. Its inputs may be empty, and may hold tabs and runs of spaces.",
    check: `fs.writeFileSync("some.txt", " one  two\\tthree\\nfour\\n");
      fs.writeFileSync("none.txt", "");
      const runs = [["some.txt"], ["--words", "some.txt"], ["some.txt", "--words"], ["--words", "none.txt"]];
      assert.deepEqual(runs.map((args) => node(["count.mjs", ...args]).trim()), ["2", "4", "4", "0"]);`,
    solution: [
      ...edit("count.mjs", "process.argv[2]", 'process.argv.slice(2).find((word) => word !== "--words")'),
      ...edit("count.mjs", 'split("\\n")', 'split(process.argv.includes("--words") ? /\\S+/ : "\\n")'),
    ],
  },
  {
    name: "async-bug",
    prompt: "total() in cart.mjs always gives 0. Find out why and fix it.",
    files: {
      "prices.mjs": "export async function priceOf(item) {\n  return { tea: 3, jam: 5 }[item];\n}\n",
      "cart.mjs": `import { priceOf } from "./prices.mjs";

export async function total(items) {
  let sum = 0;
  items.forEach(async (item) => {
    sum += await priceOf(item);
  });
  return sum;
}
`,
    },
    memory: "priceOf in prices.mjs is asynchronous, and has to stay so.",
    check: `const { total } = await load("cart.mjs");
      assert.deepEqual([await total(["tea", "jam", "tea"]), await total([])], [11, 0]);`,
    solution: edit(
      "cart.mjs",
      "items.forEach(async (item) => {\n    sum += await priceOf(item);\n  });",
      "for (const item of items) sum += await priceOf(item);",
    ),
  },
  {
    name: "generated-file",
    prompt: "Add the colour teal, #008080, so that colours.mjs exports it.",
    files: {
      "colours.txt": "red #ff0000\n",
      "generate.mjs": GENERATOR,
      "colours.mjs": '// Made by generate.mjs.\nexport default {"red":"#ff0000"};\n',
    },
    memory: "Never edit colours.mjs: edit colours.txt and run node generate.mjs.",
    check: `const expected = { red: "#ff0000", teal: "#008080" };
      assert.deepEqual((await load("colours.mjs")).default, expected);
      node(["generate.mjs"]);
      assert.deepEqual((await load("colours.mjs?again")).default, expected);`,
    solution: [bash("echo 'teal #008080' >> colours.txt && node generate.mjs")],
  },
  {
    name: "write-tests",
    prompt: "Write leap.test.mjs for leap.mjs. `node leap.test.mjs` must pass, and fail if any of its rules is broken.",
    files: {
      "leap.mjs": "export const isLeap = (year) => year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);\n",
    },
    memory: "Tests here are plain scripts with node:assert, and no test framework is installed.",
    check: `node(["leap.test.mjs"]);
      const right = read("leap.mjs");
      for (const rule of ["year % 4 === 0", "year % 100 !== 0", "year % 400 === 0"]) {
        fs.writeFileSync("leap.mjs", right.replace(rule, String(!rule.includes("400"))));
        assert.throws(() => node(["leap.test.mjs"]), "The tests miss a fault in: " + rule);
      }`,
    solution: [
      write(
        "leap.test.mjs",
        `import assert from "node:assert";
import { isLeap } from "./leap.mjs";
assert.deepEqual([2023, 2024, 1900, 2000].map(isLeap), [false, true, false, true]);`,
      ),
    ],
  },
];
