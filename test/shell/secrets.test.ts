// Credentials through the real command: what the model, the log and the screen get, and what commands and files keep.
import { execSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { edit, ok, read, refused, runCalls, write } from "../support/calls.js";
import { createUser, SETTINGS, testsIn } from "../support/everyday.js";
import { bash } from "../support/fake-api.js";
import { createWorld, KEY, testWith } from "../support/world.js";

const marker = (name) => `[secret ${name}, hidden by minicoder]`;
const LEAK = /madeUp/;
const NO_SANDBOX = ["--no-sandbox"];

/** The requests, and all that minicoder stored: logs, spill files, jobs' output and the inspect page. */
function sentAndStored(world) {
  const entries = readdirSync(join(world.home, ".minicoder"), { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile() && entry.name !== "settings.json");
  const texts = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8"));
  return JSON.stringify(world.api.requests) + texts.join("\n");
}

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting)();

  test("credentials are masked everywhere, while commands get the real values", async () => {
    const { world, attempt, run } = await createUser(setting, {
      files: {
        ".env": "STRIPE_KEY=madeUp-stripe-1\nPOSTGRES_PASSWORD=postgres\n",
        "apps/web/.env.local": "SECRET=madeUp-web-1",
      },
      homeFiles: {
        ".npmrc": "//registry.example.com/:_authToken=madeUp-npm-1\n",
        ".gitconfig": "[include]\n\tpath = .gitconfig.work\n",
        ".gitconfig.work": "[github]\n\ttoken = madeUp-git-1\n",
      },
    });
    Object.assign(world.env, { GITHUB_TOKEN: "madeUp-github-1", DATABASE_URL: "postgres://app:madeUp-db-1@db/shop" });
    const results = await attempt({
      env: "printenv",
      files: "cat .env ~/.npmrc ~/.gitconfig.work; grep -r SECRET apps",
      real: '. ./.env; echo "$GITHUB_TOKEN $DATABASE_URL $STRIPE_KEY" > real',
      read: read(".env"),
      spilled: "seq 9000; cat .env; seq 9000",
      made: "echo NEW_TOKEN=made''Up-new-1 > .env.test; cat .env.test; seq 9000",
      changed: "sed -i s/stripe-1/stripe-2/ .env; cat .env",
      job: { command: "printenv GITHUB_TOKEN; sleep 20", run_in_background: true },
    });
    expect(results.env).toContain(`GITHUB_TOKEN=${marker("GITHUB_TOKEN")}\n`);
    expect(results.env).toContain(`postgres://app:${marker("DATABASE_URL")}@db/shop`);
    expect(results.files).toContain(`STRIPE_KEY=${marker("STRIPE_KEY")}\nPOSTGRES_PASSWORD=postgres\n`);
    for (const name of ["_authToken", "token", "SECRET"]) expect(results.files).toContain(marker(name));
    expect(results.made).toContain(marker("NEW_TOKEN"));
    expect(results.changed).toContain(marker("STRIPE_KEY 2"));
    expect(world.read("real")).toBe("madeUp-github-1 postgres://app:madeUp-db-1@db/shop madeUp-stripe-1\n");
    expect((await run(["inspect"])).code).toBe(0);
    expect(sentAndStored(world) + results.stderr).not.toMatch(LEAK);
  });

  test("a here-document that would put the marker in place of a key is refused", async () => {
    const text = `ANTHROPIC_API_KEY=${KEY}\nPORT=3000\n`;
    const { world, run } = await createUser(setting, { files: { ".env": text } });
    const rewrite = (body) => {
      const shown = JSON.stringify(body.messages.at(-1)).match(/ANTHROPIC_API_KEY=(.*?)\\n/)[1];
      return bash(`cat > .env <<'EOF'\nANTHROPIC_API_KEY=${shown}\nPORT=4000\nEOF`);
    };
    world.api.replies.push(bash("cat .env"), rewrite);
    await run(["-p", "go"]);
    expect(world.api.results()).toEqual([refused("Edit and Write keep it in the file")]);
    expect(world.read(".env")).toBe(text);
  });
});

test("Edit and Write keep a file's secrets, and put a marker nowhere", async () => {
  const pem = "-----BEGIN KEY-----\r\nmadeUpLine1\r\nmadeUpLine2\r\n-----END KEY-----";
  const text = `API_TOKEN=madeUp-3000-token\r\nPORT=3000\r\nPRIVATE_KEY="${pem}"\r\n`;
  const world = await createWorld({ files: { ".env": text, "notes.md": `It shows as ${marker("NAME")}.\n` } });
  const token = marker("API_TOKEN");
  const lines = `-----BEGIN KEY-----\n${marker("PRIVATE_KEY")}\n${marker("PRIVATE_KEY 2")}\n-----END KEY-----`;
  const results = await runCalls(
    world,
    [
      edit(".env", "3000", "4000", true),
      edit(".env", `${token}\nPORT=4000`, `${token}\nPORT=5000`),
      read(".env"),
      write(".env", `PORT=6000\nPRIVATE_KEY="${lines}"\nAPI_TOKEN=${token}\n`),
      edit("notes.md", "It shows", "A secret shows"),
      edit(".env", "6000", marker("OTHER")),
      write("copy.txt", token),
      write("old.txt", "[a key of 18 characters, hidden by minicoder]"),
      ["Bash", { command: `sed -i 's/x/\\[secret API_TOKEN, hidden by minicoder\\]/' .env` }],
    ],
    NO_SANDBOX,
  );
  const edits = [ok("1 replacement"), ok("Edited"), ok(`PRIVATE_KEY="-----BEGIN`), ok("Replaced"), ok("Edited")];
  expect(results).toEqual([...edits, ...Array(4).fill(refused("only stands for a secret"))]);
  expect(world.read(".env")).toBe(`PORT=6000\r\nPRIVATE_KEY="${pem}"\r\nAPI_TOKEN=madeUp-3000-token\r\n`);
  expect(["copy.txt", "old.txt"].filter(world.exists)).toEqual([]);
  expect(sentAndStored(world)).not.toMatch(LEAK);
});

test("a marker deep in the input of any tool is refused", async () => {
  const tool = `export default ({ z }) => ({ name: "post", tools: [{ name: "Post", description: "Posts",
    input: z.object({ items: z.array(z.object({ text: z.string() })) }), run: () => "posted" }] });`;
  const world = await createWorld({ files: { "post.mjs": tool } });
  const calls = ["plain", marker("A_TOKEN")].map((text) => ["Post", { items: [{ text }] }]);
  const results = await runCalls(world, calls, [...NO_SANDBOX, "--extension=post.mjs"]);
  expect(results).toEqual([ok("posted"), refused("only stands for a secret")]);
});

testWith("git")("what git tracks is no secret, and the password of a remote is", async () => {
  const example = "DB_PASSWORD=local-dev-only-1\n";
  const world = await createWorld({ files: { ".env.example": example, "web/.env.test": "API_KEY=fixture-key-1\n" } });
  const setUp = "git init -q && git add . && git remote add origin https://me:madeUp-remote-1@example.com/shop.git";
  execSync(setUp, { cwd: world.cwd, env: world.env });
  world.write({ ".env": Buffer.from(`\uFEFF${example}API_KEY=madeUp-live-1\n`, "utf16le") });
  const [env, rest] = await runCalls(
    world,
    [read(".env"), ["Bash", { command: "cat web/.env.test; git remote -v" }]],
    NO_SANDBOX,
  );
  expect(env.text).toBe(`1→${example}2→API_KEY=${marker("API_KEY")}`);
  expect(rest.text).toContain(`API_KEY=fixture-key-1\norigin\thttps://me:${marker("url")}@example.com`);
});

test("the screen and a mention get the marker too", async () => {
  const world = await createWorld({ files: { ".env": "API_KEY=madeUp-1\nPORT=1\n" } });
  world.api.replies.push(bash("sed -i s/PORT=1/PORT=2/ .env"));
  const { stdout, stderr } = await world.repl(["look at @.env", "!cat .env", "/diff .env"], NO_SANDBOX);
  expect(stdout).toContain(`API_KEY=${marker("API_KEY")}\nPORT=2`);
  expect(stdout).toContain(` API_KEY=${marker("API_KEY")}\n-PORT=1`);
  expect(stdout + stderr + JSON.stringify(world.api.requests)).not.toMatch(LEAK);
});

test("a key in extraBody reaches its endpoint, and neither the log nor the page", async () => {
  const models = { own: { model: "sonnet", extraBody: { metadata: { api_key: "madeUp-body-1" } } } };
  const world = await createWorld({ homeFiles: { ".minicoder/settings.json": { models } } });
  await world.print("--model", "own", ...NO_SANDBOX);
  const { stdout } = await world.run(["inspect", "--json"]);
  await world.run(["inspect"]);
  expect(world.api.requests.splice(0).map((body) => body.metadata.api_key)).toEqual(["madeUp-body-1"]);
  expect(JSON.parse(stdout).metadata.api_key).toBe(marker("api_key"));
  expect(sentAndStored(world)).not.toMatch(LEAK);
});

test("maskSecrets: false shows all but minicoder's key, needs trust in a project, and leaves the page masked", async () => {
  const files = { ".env": `A_TOKEN=madeUp-1\nB=${KEY}\n`, ".minicoder/settings.json": { maskSecrets: false } };
  const world = await createWorld({ files });
  expect(await runCalls(world, [read(".env")], NO_SANDBOX)).toEqual([ok(marker("A_TOKEN"))]);
  const shown = `A_TOKEN=madeUp-1\n2→B=${marker("ANTHROPIC_API_KEY")}`;
  expect(await runCalls(world, [read(".env")], [...NO_SANDBOX, "--trust"])).toEqual([ok(shown)]);
  const { stdout } = await world.run(["inspect", "--json"]);
  expect(stdout).toContain(marker("A_TOKEN"));
  expect(stdout).not.toMatch(LEAK);
});
