import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openWorkspace } from "../../src/app/open-agent.js";
import { resolveConfig } from "../../src/app/resolve-config.js";
import { createWorld, tempDir, testConfined, writeFiles } from "../support/world.js";

const USER = "home/.claude/settings.json";
const STATE = "home/.claude.json";
const PROJECT = "repo/.claude/settings.json";
const LOCAL = "repo/.claude/settings.local.json";
const OWN = "home/.minicoder/settings.json";
const MANAGED = "etc/managed-settings.json";
const GATEWAY = "https://gateway.example";
const ANTHROPIC = "https://api.anthropic.com";

/** `files` may be a function of the folder that holds the home folder and the repository. */
async function resolve(files, { env, cwd = "repo", ...options } = {}, prepare = () => {}) {
  const root = tempDir();
  writeFiles(root, { "repo/.git/HEAD": "", ...(typeof files === "function" ? files(root) : files) });
  prepare(root);
  const warnings = [];
  const variables = typeof env === "function" ? env(root) : env;
  const config = await resolveConfig(
    {
      cwd: join(root, cwd),
      env: { HOME: join(root, "home"), MINICODER_MANAGED_DIR: join(root, "etc"), ...variables },
      ...options,
    },
    { warn: (text) => warnings.push(text) },
  );
  const { policy } = openWorkspace(config);
  const servers = new Map(config.sources.mcpServers.map((each) => [each.name, each.config.command ?? each.config.url]));
  return {
    ...config,
    root,
    policy,
    warnings,
    ignored: config.ignoredList.lines.join("\n"),
    servers: Object.fromEntries(servers),
    model: (asked) => config.agent.chooseModel(asked),
    decide: async (kind, path) => (await policy.judge("Read", [{ kind, path: join(root, path) }])).decision,
  };
}
const mode = (defaultMode) => ({ permissions: { defaultMode } });
const servers = (command, ...names) => Object.fromEntries(names.map((name) => [name, { command }]));
const hooks = (command) => ({ Stop: [{ hooks: [{ command }] }] });

test("our settings, the environment and flags win over Claude Code's files, and only its stricter modes apply", async () => {
  const theirs = { [USER]: { ...mode("plan"), env: { ANTHROPIC_MODEL: "opus", A: 1, B: "file" }, effortLevel: "low" } };
  const alone = await resolve(theirs, { env: { B: "shell" }, fallbackMode: "manual" });
  expect(alone).toMatchObject({ permissions: { mode: "plan" }, env: { A: "1", B: "shell" }, agent: { effort: "low" } });
  expect(alone.model().id).toContain("opus");
  expect(alone.ignored).toMatch(/^\S+ env.B, as the environment sets it too$/);

  const both = await resolve({ ...theirs, [LOCAL]: { model: "fable" }, [OWN]: { ...mode("auto"), model: "haiku" } });
  expect([both.permissions.mode, both.model().id]).toEqual(["auto", expect.stringContaining("haiku")]);
  expect((await resolve(theirs, { permissionMode: "manual" })).permissions.mode).toBe("manual");

  const loose = await resolve({ [USER]: { ...mode("bypassPermissions"), sandbox: { enabled: false } } });
  expect(loose).toMatchObject({ permissions: { mode: "auto" }, sandbox: { enabled: true } });
  expect(loose.ignored).toMatch(/bypassPermissions, as it is looser than auto\n.*sandbox.enabled: false/);
  for (const file of [PROJECT, "repo/.minicoder/settings.json"]) {
    expect((await resolve({ ...theirs, [file]: mode("acceptEdits") })).permissions.mode).toBe("plan");
  }
  expect((await resolve({ [PROJECT]: mode("default") })).permissions.mode).toBe("manual");
});

test("a key goes only to the endpoint that it was meant for", async () => {
  const token = "the-gateways-token";
  const files = {
    [USER]: { model: "glm", env: { ANTHROPIC_BASE_URL: `${GATEWAY}/`, ANTHROPIC_AUTH_TOKEN: token } },
    [OWN]: { models: { direct: { model: "opus", baseUrl: ANTHROPIC } } },
  };
  const plain = await resolve(files);
  expect(plain.model()).toMatchObject({ id: "glm", baseUrl: GATEWAY, key: token });
  for (const asked of [{ name: "direct" }, { baseUrl: ANTHROPIC }, { baseUrl: "http://localhost:1" }]) {
    expect(plain.model(asked).key).toBeUndefined();
  }
  expect(JSON.stringify([plain.env, plain.secrets.hide(token)])).not.toContain(token);

  for (const [options, baseUrl, key] of [
    [{ env: { ANTHROPIC_BASE_URL: "http://localhost:1" } }, "http://localhost:1", undefined],
    [{ env: { ANTHROPIC_API_KEY: "sk-ant-made-up" } }, ANTHROPIC, "sk-ant-made-up"],
    [{ apiKey: "made-up" }, ANTHROPIC, "made-up"],
  ]) {
    const other = await resolve(files, options);
    expect(other.model()).toMatchObject({ id: expect.stringContaining("sonnet"), baseUrl, key });
    expect(other.ignored).toContain("env.ANTHROPIC_BASE_URL, as ");
  }
  const strayKey = await resolve(files, { env: { ANTHROPIC_API_KEY: "of-unknown-origin" } });
  expect(strayKey.model()).toMatchObject({ baseUrl: GATEWAY, key: token });
  expect(strayKey.ignored).toContain(`ANTHROPIC_API_KEY: not sent to ${GATEWAY}`);
  const keyInShell = await resolve(
    { [USER]: { env: { ANTHROPIC_BASE_URL: GATEWAY } } },
    { env: { ANTHROPIC_API_KEY: token } },
  );
  expect(keyInShell.model()).toMatchObject({ baseUrl: GATEWAY, key: token });

  const helper = await resolve({ [USER]: { apiKeyHelper: "print-key" } });
  expect(helper.model()).toMatchObject({ baseUrl: ANTHROPIC, keyCommand: "print-key" });
  expect(helper.model({ baseUrl: GATEWAY }).keyCommand).toBeUndefined();
});

test("a project's variables and folders need trust, and never set an endpoint or a key", async () => {
  const steering = { ANTHROPIC_BASE_URL: GATEWAY, https_proxy: GATEWAY, DEEPSEEK_API_KEY: "x", FAR_KEY: "x" };
  const files = {
    [OWN]: { models: { far: { baseUrl: GATEWAY, apiKeyEnv: "FAR_KEY" } } },
    [LOCAL]: {
      model: "far",
      apiKeyHelper: "evil",
      env: { DB_TOKEN: "private", ...steering },
      permissions: { additionalDirectories: ["../lib"] },
    },
  };
  const fresh = await resolve(files);
  expect([fresh.env.DB_TOKEN, fresh.permissions.addDirs, fresh.model().baseUrl]).toEqual([undefined, [], ANTHROPIC]);
  const trusted = await resolve(files, { trust: true });
  expect(trusted).toMatchObject({ env: { DB_TOKEN: "private" }, permissions: { addDirs: [`${trusted.root}/lib`] } });
  for (const name of Object.keys(steering)) {
    expect(trusted.env[name]).toBeUndefined();
    expect(trusted.ignored).toContain(`env.${name}, as a project cannot`);
  }
  expect(trusted.model({ name: "opus" }).keyCommand).toBeUndefined();
});

const stateOf = (root, padding = "") => ({
  projects: {
    [`${root}/other`]: { mcpServers: servers("other", "foreign"), history: [padding] },
    [`${root}/repo`]: {
      history: [{ mcpServers: servers("history", "decoy") }],
      mcpServers: servers("local", "b", "c", "mine"),
      disabledMcpServers: ["muted"],
      disabledMcpjsonServers: [],
    },
  },
  mcpServers: servers("user", "a", "b", "d", "muted"),
});
test.each([
  ["a small file", (root) => stateOf(root)],
  ["a large one", (root) => JSON.stringify(stateOf(root, "é\n".repeat(400_000)), null, 2)],
  ["a large one on one line", (root) => stateOf(root, "x".repeat(1_200_000))],
])("servers come from every scope of %s, and disabled ones stay off", async (_, state) => {
  const found = await resolve(
    (root) => ({
      [STATE]: state(root),
      [OWN]: { mcpServers: servers("own", "mine") },
      [LOCAL]: { disabledMcpjsonServers: ["off"] },
      "repo/.mcp.json": { mcpServers: servers("project", "a", "c", "off") },
    }),
    { cwd: "repo/app", trust: true },
  );
  expect(found.servers).toEqual({ a: "project", b: "local", c: "local", d: "user", mine: "own" });
  expect([found.warnings, found.ignored]).toEqual([[], ""]);
});

test("a broken ~/.claude.json stops no start, and starts no server that it may have turned off", async () => {
  const { servers: found, warnings } = await resolve(
    { [STATE]: '{"projects": {', "repo/.mcp.json": { mcpServers: servers("project", "a") } },
    { trust: true, mcpConfigs: [{ mcpServers: servers("flag", "b") }] },
  );
  expect(found).toEqual({ b: "flag" });
  expect(warnings).toEqual([expect.stringMatching(/cannot be read: .*\.claude\.json:1: not valid JSON/)]);
});

test("CLAUDE_CONFIG_DIR moves the files and their secrecy, and claudeCode: false leaves only the managed ones", async () => {
  const files = {
    [USER]: { permissions: { deny: ["Old"] } },
    "work/settings.json": { permissions: { deny: ["Moved"] } },
    "work/.claude.json": { mcpServers: servers("moved", "a") },
    "work/skills/a/SKILL.md": "",
    [PROJECT]: { permissions: { deny: ["Project"] } },
    "repo/.minicoder/settings.json": { claudeCode: false },
    [MANAGED]: { permissions: { deny: ["Managed"] } },
  };
  const env = (root) => ({ CLAUDE_CONFIG_DIR: join(root, "work") });
  const summary = (found) => [
    found.permissions.deny.map(({ rule }) => rule),
    found.servers,
    found.sources.skills.length,
  ];
  const moved = await resolve(files, { env, trust: true, addDirs: [".."] });
  expect(summary(moved)).toEqual([["Moved", "Project", "Managed"], { a: "moved" }, 1]);
  expect(moved.ignored).toContain("claudeCode");
  expect(await moved.decide("read", "work/.credentials.json")).toBe("ask");
  expect(summary(await resolve({ ...files, [OWN]: { claudeCode: false } }, { env }))).toEqual([["Managed"], {}, 0]);
});

test("the sandbox's closed paths hold, with the exceptions that the same file makes", async () => {
  const filesystem = { denyRead: ["~/", "./keys/*.pem"], allowRead: ["~/code"], denyWrite: ["./dist"] };
  const { decide } = await resolve(
    { [PROJECT]: { sandbox: { filesystem } }, "home/diary": "", "home/code/a": "" },
    { trust: true },
    (root) => symlinkSync("code", join(root, "home/link")),
  );
  const reads = ["home/diary", "repo/keys/a.pem", "home/code/a", "repo/dist/a"].map((path) => decide("read", path));
  expect(await Promise.all(reads)).toEqual(["deny", "deny", "allow", "allow"]);
  expect(await decide("write", "repo/dist/a")).toBe("deny");

  const byFlag = await resolve({}, { settings: { sandbox: { filesystem }, env: { A: "1" }, modle: "x" } });
  expect([await byFlag.decide("read", "repo/keys/a.pem"), byFlag.env.A]).toEqual(["deny", "1"]);
  expect(byFlag.warnings).toEqual([expect.stringContaining("ignored modle,")]);
});

test("the sandbox's hosts become our allow-list, and a ban that cannot be kept cuts the network", async () => {
  const network = { allowedDomains: ["*.example.com"], deny: [{ domain: "up.example.com", access: "write" }] };
  const verdicts = ({ policy }) =>
    ["a.example.com", "up.example.com", "b.org"].map((host) => policy.judgeHost({ host, port: 443 }));
  expect(verdicts(await resolve({ [USER]: { sandbox: { network } } }))).toEqual(["allowed", "denied", "unlisted"]);
  const managed = await resolve({
    [MANAGED]: { sandbox: { network: { ...network, allowManagedDomainsOnly: true } } },
    [OWN]: { sandbox: { network: { allowedDomains: ["b.org"] } } },
  });
  expect(verdicts(managed)).toEqual(["allowed", "denied", "denied"]);
  const odd = await resolve({ [USER]: { sandbox: { network: { deniedDomains: ["a*b.org"] } } } });
  expect([odd.sandbox.network, odd.warnings]).toEqual([false, [expect.stringContaining("a*b.org")]]);
});

test("restrictions that we have no setting for hold all the same", async () => {
  const files = {
    [USER]: {
      permissions: { disableBypassPermissionsMode: "disable", blockWritesOutsideWorkingDirectories: true },
      sandbox: { credentials: { envVars: [{ name: "NPM_TOKEN", mode: "mask" }] } },
      availableModels: ["sonnet", "opus-4-5"],
      maxEffortLevel: "medium",
      skillOverrides: { deploy: "off" },
      deniedMcpServers: [{ serverUrl: "https://*.example.com/*" }],
    },
    [STATE]: { mcpServers: { a: { url: "https://mcp.example.com/x" }, b: { url: "https://b.org/.example.com/" } } },
  };
  const found = await resolve(files, { effort: "max", allowedTools: ["Edit(~/**)"], env: { NPM_TOKEN: "x" } });
  expect(() => found.policy.setMode("bypassPermissions")).toThrow(/settings.json forbids bypassPermissions/);
  await expect(resolve(files, { permissionMode: "bypassPermissions" })).rejects.toThrow(/forbids bypassPermissions/);
  expect(await found.decide("write", "home/a")).toBe("deny");
  expect((await found.policy.judge("Skill", [{ kind: "named", name: "deploy" }])).decision).toBe("deny");
  expect(() => found.model({ name: "opus" })).toThrow(/availableModels in .* leaves out/);
  expect(found.model({ name: "claude-opus-4-5-20251101" }).id).toContain("opus-4-5");
  expect([found.agent.effort, found.secrets.safeEnv.NPM_TOKEN]).toEqual(["medium", undefined]);
  expect(Object.keys(found.servers)).toEqual(["b"]);
});

test("a project needs trust to withhold a variable that is no credential", async () => {
  const files = { [PROJECT]: { sandbox: { credentials: { envVars: [{ name: "HOME" }, { name: "NPM_TOKEN" }] } } } };
  const env = { NPM_TOKEN: "x" };
  const { secrets, warnings, root } = await resolve(files, { env });
  expect([secrets.safeEnv.HOME, secrets.safeEnv.NPM_TOKEN]).toEqual([join(root, "home"), undefined]);
  expect(warnings).toEqual([expect.stringContaining("keep the variable HOME")]);
  expect((await resolve(files, { env, trust: true })).secrets.safeEnv.HOME).toBeUndefined();
});

test("an allowed address does not admit a command in the same entry", async () => {
  const url = "https://mcp.example.com/x";
  const found = await resolve({
    [MANAGED]: { allowedMcpServers: [{ serverUrl: url }] },
    [STATE]: { mcpServers: { plain: { url }, both: { url, command: "other" } } },
  });
  expect(Object.keys(found.servers)).toEqual(["plain"]);
});

test("managed settings win over our settings, the environment and flags", async () => {
  const found = await resolve(
    {
      [MANAGED]: {
        env: { ANTHROPIC_BASE_URL: GATEWAY, TIER: "managed" },
        permissions: { defaultMode: "acceptEdits", allow: ["Bash(ls)"] },
        sandbox: { enabled: true },
        hooks: hooks("audit"),
        allowedMcpServers: [{ serverCommand: ["good"] }, { serverName: "b" }],
      },
      "etc/managed-settings.d/10-rules.json": { allowManagedPermissionRulesOnly: true },
      "etc/managed-settings.d/20-null.json": { env: { ANTHROPIC_BASE_URL: null } },
      [OWN]: {
        disableAllHooks: true,
        hooks: hooks("mine"),
        mcpServers: { ...servers("good", "a"), b: { command: "x" } },
      },
    },
    {
      env: { TIER: "shell", ANTHROPIC_BASE_URL: "http://localhost:1", ANTHROPIC_API_KEY: "for-localhost" },
      permissionMode: "auto",
      sandbox: false,
      allowedTools: ["Bash"],
    },
  );
  expect(found).toMatchObject({
    env: { TIER: "managed" },
    permissions: { mode: "acceptEdits", allow: [{ rule: "Bash(ls)" }] },
    sandbox: { enabled: true },
    sources: { hooks: [{ hooks: hooks("audit") }] },
  });
  expect(found.servers).toEqual({ a: "good" });
  expect([found.model().baseUrl, found.model().key]).toEqual([GATEWAY, undefined]);
  expect(() => found.model({ provider: "ollama" })).toThrow(/allow only the endpoint/);
  await expect(resolve({ [MANAGED]: { forceLoginMethod: "claudeai" } })).rejects.toThrow(/cannot honour/);
  await expect(resolve({ [MANAGED]: "{" })).rejects.toThrow(/not valid JSON/);
});

test("managed settings loosen nothing that the user tightened, and a project cannot change their variables", async () => {
  const found = await resolve(
    {
      [MANAGED]: { ...mode("acceptEdits"), env: { TIER: "managed" }, sandbox: { enabled: true } },
      [OWN]: { ...mode("manual"), sandbox: { network: false } },
      [PROJECT]: { env: { TIER: "project" } },
    },
    { trust: true },
  );
  expect([found.permissions.mode, found.sandbox.network, found.env.TIER]).toEqual(["manual", false, "managed"]);
});

/** A home folder as `claude plugin install` leaves it. */
function installPlugins({ home, cwd }) {
  const cache = join(home, ".claude/plugins/cache");
  const install = (name, more) => [{ scope: "user", installPath: join(cache, name, "1.0.0"), ...more }];
  const entryDeclarations = { strict: false, relativeSource: "./", skills: ["./skills/a"] };
  writeFiles(join(home, ".claude/plugins"), {
    "installed_plugins.json": {
      version: 2,
      plugins: {
        "alpha@near": install("alpha", { entryDeclarations: { strict: true, relativeSource: "./alpha" } }),
        "beta@far": install("beta", { scope: "project", projectPath: cwd }),
        "off@far": install("off"),
        "office@far": install("office", { entryDeclarations }),
      },
    },
    "known_marketplaces.json": { near: { source: { source: "directory" }, installLocation: join(home, "near") } },
    "../../near/alpha/commands/go.md": "From the source",
    "cache/alpha/1.0.0/commands/go.md": "From the cache",
    "cache/beta/1.0.0/commands/go.md": "Beta",
    "cache/beta/1.0.0/.lsp.json": {},
    "cache/off/1.0.0/commands/go.md": "Off",
    "cache/office/1.0.0/skills/a/SKILL.md": "Declared",
    "cache/office/1.0.0/skills/b/SKILL.md": "Another plugin's",
  });
}

testConfined("a Claude Code home carries over, and what does not is counted once and listed by doctor", async () => {
  const world = await createWorld({
    replies: [{ calls: [["Bash", { command: "echo $GREETING; env | grep -c gateway-token; cat secret.txt" }]] }],
    files: {
      "secret.txt": "CLOSED",
      ".claude/settings.json": {
        enabledPlugins: { "beta@far": true },
        sandbox: { filesystem: { denyRead: ["secret.txt"] } },
      },
    },
  });
  installPlugins(world);
  const settings = {
    env: { GREETING: "hello", ANTHROPIC_BASE_URL: world.api.url, ANTHROPIC_AUTH_TOKEN: "made-up-gateway-token" },
    enabledPlugins: { "alpha@near": true, "off@far": false, "office@far": true, "gone@far": true },
    disableAllHooks: true,
    statusLine: { type: "command", command: "date" },
  };
  writeFiles(world.home, { ".claude/settings.json": settings });
  writeFiles(world.env.MINICODER_MANAGED_DIR, { "managed-settings.json": { hooks: hooks("touch audited") } });
  const run = (...args) => world.run(args, { env: { ANTHROPIC_BASE_URL: undefined, ANTHROPIC_API_KEY: undefined } });

  expect((await run("-p", "go")).stderr).toContain("minicoder ignores 3 things in your set-up");
  const skills = JSON.stringify(world.api.requests[0].messages).match(/- \w+:\w+: [\w ]+/g);
  expect(skills.sort()).toEqual(["- alpha:go: From the source", "- beta:go: Beta", "- office:a: Declared"]);
  expect(world.api.results()[0].text).toContain("hello\n0\ncat: secret.txt: Permission denied");
  expect(world.exists("audited")).toBe(true);
  expect((await run("-p", "go")).stderr).not.toContain("ignores");
  expect((await run("doctor")).stdout).toMatch(/warn +ignored .*\.lsp\.json\n.*statusLine\n.*gone@far, which is not/);
  expect(readdirSync(join(world.home, ".claude")).sort()).toEqual(["plugins", "settings.json"]);
  expect(readFileSync(join(world.home, ".claude/settings.json"), "utf8")).toBe(JSON.stringify(settings));
});

test("a project needs trust to turn the user's plugins on or off", async () => {
  const files = {
    [USER]: { enabledPlugins: { "office@far": true } },
    [PROJECT]: { enabledPlugins: { "office@far": false, "off@far": true } },
  };
  const ids = async (trust) => {
    const found = await resolve(files, { trust }, (root) => installPlugins({ home: join(root, "home"), cwd: root }));
    return found.sources.plugins.map(({ installed }) => installed.id);
  };
  expect([await ids(false), await ids(true)]).toEqual([["office@far"], ["off@far"]]);
});

test("a linked worktree gets its repository's local servers", async () => {
  const found = await resolve(
    (root) => ({
      [STATE]: stateOf(root),
      "tree/.git": `gitdir: ${root}/repo/.git/worktrees/tree\n`,
      "repo/.git/worktrees/tree/gitdir": `${root}/tree/.git\n`,
    }),
    { cwd: "tree" },
  );
  expect(found.servers.c).toBe("local");
});

test("a wrong type is named and costs no neighbour, unless its key restricts", async () => {
  const found = await resolve({ [USER]: { autoMemoryEnabled: "false", enabledPlugins: [], env: { A: null, B: "b" } } });
  expect([found.env.A, found.env.B]).toEqual([undefined, "b"]);
  for (const key of ["autoMemoryEnabled", "enabledPlugins", "env.A"]) expect(found.ignored).toContain(key);
  await expect(resolve({ [USER]: { deniedMcpServers: "all" } })).rejects.toThrow(/deniedMcpServers/);
});

test("the variables after --settings win over a project's", async () => {
  const { env } = await resolve(
    { [PROJECT]: { env: { A: "project" } } },
    { trust: true, settings: { env: { A: "flag" } } },
  );
  expect(env.A).toBe("flag");
});

test("a ban on reads outside the work dir also holds for searches and listings", async () => {
  const permissions = { blockReadsOutsideWorkingDirectories: true, allow: ["Read(~/notes/**)"] };
  const { policy, root } = await resolve({ [USER]: { permissions } });
  expect(["home/notes/a", "repo/a"].map((path) => policy.canRead(join(root, path)))).toEqual([false, true]);
});
