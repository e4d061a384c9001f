// `npm run eval`: how a model does on ten small tasks, with and without memory. docs/models.md has the method.
import { join } from "node:path";
import { Option, program } from "commander";
import * as z from "zod";
import { messageOf } from "../../src/base/errors.js";
import { inert } from "../../src/base/terminal-text.js";
import { oneLine, withCommas } from "../../src/base/text.js";
import { readJsonFile } from "../../src/files/config-file.js";
import { findPlaces } from "../../src/files/places.js";
import { formatDollars } from "../../src/session/spend.js";
import { newPlace, positiveInteger, startTable, tempFolder } from "../command.js";
import { attemptWithPi, type PiOptions } from "./pi.js";
import { type Attempt, attempt, judge, type Subject } from "./run.js";
import { TASKS } from "./tasks.js";

/** What it takes to reach the model. minicoder gets no other variable, apart from a named model's key. */
const MODEL_VARIABLES = /^(ANTHROPIC_(API_KEY|AUTH_TOKEN|BASE_URL|MODEL)|(https?|no)_proxy|NODE_EXTRA_CA_CERTS)$/i;
const COLUMNS = {
  Task: 14,
  Memory: 7,
  Result: 8,
  Steps: 5,
  "Calls run": 9,
  "Tokens in": 9,
  "Tokens out": 10,
  Cost: 7,
  Seconds: 7,
  Note: 4,
};

const options = program
  .name("npm run eval --")
  .usage("--model NAME [options] [more flags for minicoder, such as --provider or --effort]")
  .requiredOption("--model <name>", "the model to try; a hosted one is paid for as usual")
  .addOption(new Option("--only <tasks...>", "run only these").choices(TASKS.map(({ name }) => name)))
  .addOption(new Option("--memory <which>", "runs to make").choices(["without", "with", "both"]).default("both"))
  .option("--runs <n>", "attempts at each task", positiveInteger, 1)
  .option("--max-turns <n>", "replies in one attempt", positiveInteger, 20)
  .option("--timeout <seconds>", "time for one attempt", positiveInteger, 600)
  .option("--jobs <n>", "attempts that run side by side", positiveInteger, 1)
  .option("--base-url <url>", "the endpoint")
  .option("--context-window <tokens>", "the model's window", positiveInteger)
  .option("--max-tokens <n>", "the longest reply; cuts short a small model that rambles", positiveInteger)
  .option("--pi <command>", "try this copy of pi in place of minicoder, on a Messages endpoint that needs no key")
  .option("--keep", "keep the projects and sessions")
  .allowUnknownOption()
  .allowExcessArguments()
  .parse()
  .opts();

/** Of the user's own set-up only the named models count, so that results compare across machines. */
async function findSubject(): Promise<Subject> {
  const Settings = z.object({ models: z.record(z.string(), z.looseObject({ apiKeyEnv: z.string().optional() })) });
  const path = join(findPlaces(".", process.env).home, "settings.json");
  const { models = {} } = (await readJsonFile(path, Settings.partial())) ?? {};
  const { model, baseUrl, contextWindow, maxTokens } = options;
  // minicoder takes the longest reply only from a named model.
  if (maxTokens) models[model] = { baseUrl, contextWindow, ...models[model], maxTokens };
  const wanted = (name: string): boolean => MODEL_VARIABLES.test(name) || name === models[model]?.apiKeyEnv;
  const flags = ["--model", model, "--max-turns", `${options.maxTurns}`, "--timeout", `${options.timeout}`];
  if (baseUrl) flags.push("--base-url", baseUrl);
  if (contextWindow) flags.push("--context-window", `${contextWindow}`);
  return {
    flags: [...flags, ...program.args],
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => wanted(name))),
    settings: { models },
  };
}

function figuresOf(attempts: Attempt[]): string[] {
  const sum = (field: "steps" | "calls" | "input" | "output" | "costUsd" | "seconds"): number =>
    attempts.reduce((total, one) => total + one[field], 0);
  const counts = [sum("steps"), sum("calls"), sum("input"), sum("output")].map(withCommas);
  const cost = sum("costUsd") > 0 ? formatDollars(sum("costUsd")) : "unknown";
  return [...counts, cost, sum("seconds").toFixed(0)];
}

async function main(temp: string): Promise<void> {
  if (options.pi && !options.baseUrl) throw new Error("--pi needs --base-url.");
  if (options.pi && options.memory !== "without") throw new Error("pi has no memory. Add --memory without.");
  const subject = await findSubject();
  const tasks = TASKS.filter(({ name }) => options.only?.includes(name) ?? true);
  const judgeFlags = program.args.filter((flag) => flag === "--no-sandbox");
  const printRow = startTable(COLUMNS);
  for (const memory of options.memory === "both" ? ["without", "with"] : [options.memory]) {
    const waiting = tasks.flatMap((task) => Array.from({ length: options.runs }, () => task));
    const attempts: Attempt[] = [];
    let passed = 0;

    async function work(): Promise<void> {
      for (let task = waiting.shift(); task; task = waiting.shift()) {
        const place = newPlace(temp, task.files, `${task.name}-${memory}`);
        const made = await (options.pi
          ? attemptWithPi(task, place, options as PiOptions)
          : attempt(task, place, subject, memory === "with"));
        if (made.neverBegan) throw new Error(made.stopped);
        const fault = await judge(task, place, judgeFlags);
        attempts.push(made);
        if (!fault) passed++;
        const note = inert(oneLine(made.stopped ?? fault ?? "", 100));
        printRow([task.name, memory, fault ? "failed" : "passed", ...figuresOf([made]), note]);
      }
    }
    await Promise.all(Array.from({ length: options.jobs }, work));

    const withCalls = attempts.filter(({ calls }) => calls > 0).length;
    const note = `a call ran in ${withCalls} of ${attempts.length}`;
    printRow(["**all**", memory, `${passed} of ${attempts.length}`, ...figuresOf(attempts), note]);
  }
}

const temp = tempFolder("eval", options.keep);
if (options.keep) console.log(`The projects and sessions are kept in ${temp}.\n`);
process.on("SIGINT", () => process.exit(130));
await main(temp).catch((error: unknown) => {
  console.error(`error: ${inert(messageOf(error))}`);
  // Exiting ends the attempts that are still running.
  process.exit(1);
});
