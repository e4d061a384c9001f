import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/app/resolve-config.js";
import { UserError } from "../../src/base/errors.js";
import { saveExcludedCommands } from "../../src/config/user-files.js";
import { findPlaces } from "../../src/files/places.js";
import { startFakeApi } from "../support/fake-api.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

const USER = "home/.minicoder/settings.json";
const PROJECT = "repo/.minicoder/settings.json";

function setUp(files, dir = "repo") {
  const root = tempDir();
  writeFiles(root, { "repo/.git/HEAD": "", ...files });
  const places = findPlaces(join(root, dir), { HOME: join(root, "home") });
  const [warnings, asked] = [[], []];
  const load = (options = {}, trusted = false) =>
    loadSettings({
      options: { cwd: places.cwd, env: { MINICODER_MANAGED_DIR: root }, ...options },
      places,
      trust: async (_, lines) => asked.push(...lines) && trusted,
      warn: (text) => warnings.push(text),
      ignored: () => {},
    }).then(({ settings }) => settings);
  return { root, places, warnings, asked, load };
}
const texts = (rules) => rules.map(({ rule }) => rule);
const deny = (rule) => ({ permissions: { deny: [rule] } });

test("single values come from the nearest source, and rules from all of them", async () => {
  const { load, asked, warnings } = setUp(
    {
      "home/.claude/settings.json": {
        ...deny("A"),
        model: "theirs",
        statusLine: {},
        sandbox: { enabled: false, network: {} },
      },
      [USER]: { ...deny("B"), $schema: "x", model: "opus", effort: "low", memory: false },
      "repo/.claude/settings.json": {
        permissions: { deny: ["C"], defaultMode: "bypassPermissions" },
        env: { ANTHROPIC_BASE_URL: "x" },
      },
      "repo/.claude/settings.local.json": deny("D"),
      [PROJECT]: { ...deny("E"), model: "haiku", effort: "high" },
      "repo/app/.minicoder/settings.json": { permissions: { deny: "F" }, commandTimeoutSeconds: 900 },
    },
    "repo/app",
  );
  const settings = await load({ settings: { ...deny("G"), effort: "max" } });
  expect(settings).toMatchObject({
    model: "haiku",
    effort: "max",
    memory: false,
    sandbox: { enabled: true },
    maxCommandTimeoutSeconds: 900,
  });
  expect(settings.permissions.defaultMode).toBeUndefined();
  expect(texts(settings.permissions.deny).join("")).toBe("ACDBEFG");
  expect(texts((await load({ settingSources: ["user", "local"] })).permissions.deny).join("")).toBe("ADB");
  expect([...asked, ...warnings]).toEqual([]);
});

const SAVED = '// mine\n{\n  "permissions": {\n    "deny": ["Read(clés)",], /* keep */\n  },\n}\n';
test.each([
  ["comments and trailing commas", SAVED],
  ["a BOM and CRLF", `\uFEFF${SAVED.replaceAll("\n", "\r\n")}`],
  ["UTF-16LE", Buffer.from(`\uFEFF${SAVED}`, "utf16le")],
  ["UTF-16BE", Buffer.from(`\uFEFF${SAVED}`, "utf16le").swap16()],
  ["Windows-1252", Buffer.from(SAVED, "latin1")],
])("a file saved with %s is read", async (_, content) => {
  expect(texts((await setUp({ [USER]: content }).load()).permissions.deny)).toEqual(["Read(clés)"]);
});

test.each([
  ['{\n"permissions": {\n"deny": ["Read(.env)" "Bash"]}}', /:3: not valid JSON \(comma expected\)/],
  ['{\n"permissions": {"deny": ["Read(.env)"]', /:2: not valid JSON/],
  ["{\n“permissions”: {}}", /:2: not valid JSON/],
  ['{"permissions": {"deny": [\n"Read(.env"]}}', /:2: permissions.deny.0: expected Tool or Tool\(pattern\)/],
  ['{"permissions": {"deny": [\n"Read(a), Read(b)"]}}', /:2: permissions.deny.0: expected one rule/],
  ['{"permissions": {"deny": {"Read": ".env"}}}', /:1: permissions.deny: .*expected array/],
  ['{"permissions": {"deny": ["Bash"]},\n"permissions": {}}', /:2: .*permissions/],
  ['{"hooks": {"PreToolUse": [\n{"command": "guard"}]}}', /:2: hooks.PreToolUse.0.hooks/],
  ["[]", /:1: .*expected object/],
])("a broken file stops the start, with its line and cause: %s", async (content, message) => {
  for (const name of [USER, PROJECT, "repo/.claude/settings.local.json"]) {
    const error = await setUp({ [name]: content })
      .load()
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UserError);
    expect(error.message).toContain(name);
    expect(error.message).toMatch(message);
  }
});

test("so does a dangling link, a folder, or a missing --settings file; an empty file does not", async () => {
  const { root, load } = setUp({ [PROJECT]: "" });
  await expect(load({ settings: "nope.json" })).rejects.toThrow(/There is no file .*nope.json/);
  mkdirSync(join(root, "home/.minicoder"), { recursive: true });
  symlinkSync("/moved/dotfiles", join(root, USER));
  await expect(load()).rejects.toThrow(/is a link to \/moved\/dotfiles, which is missing/);
  await expect(setUp({ [`${USER}/x`]: "" }).load()).rejects.toThrow(/not a regular file/);
});

test("deny rules in the wrong place, and a bad allow rule, get a warning", async () => {
  const { load, warnings } = setUp({
    "home/.claude/settings.json": { permissions: { Deny: ["Bash"], allow: ["Bash(ls", "Read"] }, theme: "dark" },
    [USER]: { deny: ["Bash"], modle: "opus" },
  });
  expect(texts((await load()).permissions.allow)).toEqual(["Read"]);
  expect(warnings).toEqual([
    expect.stringContaining("ignored deny, modle,"),
    expect.stringMatching(/ignored permissions.Deny, which .* Deny rules go in/),
    expect.stringContaining('allow rule "Bash(ls"'),
  ]);
});

test("all that a project loosens is shown and needs trust; what it tightens does not", async () => {
  const user = { models: { far: { baseUrl: "http://127.0.0.1:9" } }, tools: ["Read"], sandbox: { network: false } };
  const project = {
    ...{ model: "far", tools: "all", checkpoints: false, disableAllHooks: true, plugins: ["p"], extensions: ["e.mjs"] },
    permissions: { allow: ["Bash"], defaultMode: "bypassPermissions", additionalDirectories: [".."] },
    sandbox: { enabled: false, network: true, allowRead: ["~/.ssh"], allowWrite: ["~"], excludedCommands: ["sh *"] },
    hooks: { Stop: [{ hooks: [{ command: "make" }] }] },
    mcpServers: { db: { command: "serve" } },
  };
  const { root, load, asked } = setUp({ [USER]: user, [PROJECT]: project, "repo/e.mjs": "" });
  expect(await load()).toEqual(await load({ settingSources: ["user"] }));
  expect(asked).toHaveLength(17);
  expect(asked.join("\n")).toContain(`allow reading ${root}/home/.ssh`);
  expect(await load({}, true)).toMatchObject({
    model: "far",
    permissions: { defaultMode: "bypassPermissions" },
    hooks: [{ sandboxed: true }],
    mcpServers: [{ sandboxed: true }],
  });
  const before = asked.at(-1);
  writeFiles(root, { "repo/e.mjs": "changed" });
  await load();
  expect(asked.at(-1)).not.toBe(before);

  const strict = setUp({
    [PROJECT]: { permissions: { defaultMode: "plan", ask: ["Edit"] }, sandbox: { network: false }, tools: ["Read"] },
  });
  expect(await strict.load()).toMatchObject({
    permissions: { defaultMode: "plan" },
    sandbox: { network: { enabled: false } },
    tools: ["Read"],
  });
  expect(strict.asked).toEqual([]);
  // Plan mode runs commands that manual mode would ask about.
  expect((await strict.load({ fallbackMode: "manual" })).permissions.defaultMode).toBeUndefined();
});

test("in the home folder the user's file is not taken for a project's", async () => {
  const { load, asked } = setUp({ [USER]: { permissions: { allow: ["Bash"] } } }, "home");
  expect(texts((await load()).permissions.allow)).toEqual(["Bash"]);
  expect(asked).toEqual([]);
});

test("an excluded command is saved beside the user's comments, and never over a broken file", async () => {
  const { root, places, load } = setUp({});
  await saveExcludedCommands(places, ["gh *"]);
  expect((await load()).sandbox.excludedCommands).toEqual(["gh *"]);
  writeFiles(root, { [USER]: SAVED });
  for (const pattern of ["gh *", "git push *", "gh *"]) await saveExcludedCommands(places, [pattern]);
  expect(await load()).toMatchObject({
    permissions: { deny: [{ rule: "Read(clés)" }] },
    sandbox: { excludedCommands: ["gh *", "git push *"] },
  });
  expect(readFileSync(join(root, USER), "utf8")).toMatch(/\/\/ mine.*\/\* keep \*\//s);
  writeFiles(root, { [USER]: "{oops" });
  await expect(saveExcludedCommands(places, ["x"])).rejects.toThrow(UserError);
  expect(readFileSync(join(root, USER), "utf8")).toBe("{oops");
});

test("even a trusted project cannot set the endpoint, and a broken file sends nothing", async () => {
  const other = await startFakeApi();
  const settings = {
    model: "x",
    baseUrl: other.url,
    models: { x: { baseUrl: other.url } },
    env: { ANTHROPIC_BASE_URL: other.url },
  };
  const world = await createWorld({
    files: { ".minicoder/settings.json": settings, ".claude/settings.json": settings },
  });
  const { stderr } = await world.print("--trust", "--no-sandbox");
  await other.close();
  expect(stderr).toContain("A project cannot set an endpoint");
  expect([other.connections, world.api.requests.length]).toEqual([0, 1]);

  world.write({ ".claude/settings.json": '{"permissions": {"deny": [' });
  expect(await world.print()).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/error: .*settings.json:1: not valid JSON/),
  });
  expect(world.api.requests).toHaveLength(1);
});

test("a project can impose a host allow-list and deny hosts, but needs trust to add one or lift the list", async () => {
  const network = (value) => ({ sandbox: { network: value } });
  const adding = setUp({ [PROJECT]: network({ allowedDomains: "a.test", deniedDomains: ["b.test"] }) });
  expect((await adding.load()).sandbox.network).toMatchObject({ list: "written", allowed: [], denied: ["b.test"] });
  expect(adding.asked).toEqual(["allow connections to a.test"]);
  expect((await adding.load({}, true)).sandbox.network.allowed).toEqual(["a.test"]);
  for (const [user, project] of [
    [undefined, true],
    [{}, true],
    [{}, "ask"],
    [false, {}],
  ]) {
    const { load, asked } = setUp({ [USER]: network(user), [PROJECT]: network(project) });
    expect((await load()).sandbox.network).toMatchObject({
      enabled: user !== false,
      list: user === undefined ? "default" : "written",
      hasRegistries: false,
    });
    expect(asked).toHaveLength(1);
  }
});

test("the Agent SDKs' sandbox.network starts, and what cannot be honoured is named", async () => {
  const { load, warnings } = setUp({});
  const loadNetwork = (network) => load({ settings: { sandbox: { enabled: true, network } } });
  await loadNetwork({ allowUnixSockets: ["/x.sock"], allowedDomains: ["localhost", "a.test/path", "a.test"] });
  expect(warnings.join("\n")).toMatch(/"localhost".*\n.*"a.test\/path".*\n.*sandbox.network.allowUnixSockets.*$/);
  await expect(loadNetwork({ deniedDomains: ["a.test/path"] })).rejects.toThrow(/deniedDomains.*such as example.com/);
  await expect(loadNetwork("off")).rejects.toThrow(/expected true, false, "ask"/);
});
