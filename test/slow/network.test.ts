// The host allow-list on the built command. Names end in .test and go through a stub of the user's proxy, on loopback.
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { IDLE, open } from "../repl/at-terminal.js";
import { FAILED, runCommands, SUCCEEDED, stubPrograms, testUnder, useTier } from "../support/sandbox.js";
import { listen, startOwnProxy, startSite } from "../support/stub-proxy.js";
import { createWorld, testWith, until, writeFiles } from "../support/world.js";

const sandboxed = testUnder("bubblewrap", testWith("curl", "git", "nsenter", "tmux"));

async function listedWorld(network, options) {
  const [site, own] = [await startSite(), await startOwnProxy()];
  const world = await createWorld({ ...options, homeFiles: { ".minicoder/settings.json": { sandbox: { network } } } });
  Object.assign(world.env, own.env);
  return { world, site, own, at: (name) => `http://${name}:${site.port}/` };
}

sandboxed("commands and WebFetch reach listed hosts only, and a refusal names the host and the setting", async () => {
  const service = await listen(createServer((socket) => socket.end("the service speaks first\n")));
  const { world, site, own, at } = await listedWorld({
    allowedDomains: ["*.ok.test", `localhost:${service}`],
    deniedDomains: ["no.ok.test"],
  });
  const results = await runCommands(
    world,
    {
      plain: `curl -sS ${at("a.ok.test")}`,
      tunnel: `curl -sS -p ${at("a.ok.test")}`,
      unlisted: `curl -s ${at("new.test")} >/dev/null; true`,
      denied: `curl -sS -p ${at("no.ok.test")}`,
      git: `git ls-remote ${at("a.ok.test")}; git ls-remote https://forge.test:${site.port}/`,
      direct: `curl -sS --noproxy '*' ${at("127.0.0.1")}`,
      ownProxy: `curl -sS -x ${own.env.http_proxy} ${at("new.test")}`,
      loopback: `curl -sS --noproxy '' ${at("localhost")}`,
      interfaces: "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -w lo && tail -n +2 /proc/net/route | wc -l",
      service: `cat </dev/tcp/127.0.0.1/${service}`,
      login: "env | grep -c me:made-up",
      fetched: ["WebFetch", { url: at("b.ok.test") }],
      unfetched: ["WebFetch", { url: at("new.test") }],
    },
    ["--no-checkpoints", "--permission-mode", "auto", "--allowedTools", "WebFetch"],
  );
  for (const name of ["plain", "tunnel", "fetched"]) expect(results[name], name).toContain("site: GET");
  expect(results.unlisted).toMatch(/blocked the connection to new\.test.*sandbox\.network\.allowedDomains/);
  expect(results.denied).toMatch(/no\.ok\.test.*deniedDomains/);
  expect(results.git).toContain("blocked the connection to forge.test.");
  expect(results.direct).toMatch(/^\(exit code 7\).*needs localhost:PORT/s);
  expect(results.ownProxy).toMatch(/^\(exit code 7\)/);
  expect(results.loopback).toContain(`blocked the connection to localhost:${site.port}`);
  expect(results.interfaces).toMatch(/lo\n0$/);
  expect(results.service).toBe("(exit code 0)\nthe service speaks first");
  expect(results.login).toMatch(/\n0$/);
  expect(results.unfetched).toMatch(/^Denied: it contacts new\.test.*allowedDomains/);
  expect(site.seen.map(({ url }) => url)).toContain("/info/refs?service=git-upload-pack");
  for (const { headers } of [...site.seen, ...own.seen]) expect(headers.host).toMatch(/^[ab]\.ok\.test:/);
  expect(readFileSync(world.sessionFiles()[0], "utf8")).toContain('"blocked":"the connection to new.test"');
});

sandboxed("a dev server is reachable from the host while it runs, and a taken port is named", async () => {
  const probe = createServer();
  const port = await listen(probe);
  const { world, site, at } = await listedWorld({});
  probe.close();
  const serve = (on, host) =>
    `http.createServer((_, r) => r.end("dev")).listen(${on}, "${host}", () => console.log(1))`;
  const calls = [
    [
      "Bash",
      { command: `node -e '${serve(port, "localhost")}; ${serve(site.port, "0.0.0.0")}'`, run_in_background: true },
    ],
    ["Bash", { command: `until [ -e seen ]; do sleep 0.1; done; curl -s ${at("job.test")}`, run_in_background: true }],
    ["Bash", { command: "until [ -e told ]; do sleep 0.1; done" }],
    ["TaskStop", { task_id: "job1" }],
    ["Bash", { command: "until [ -e gone ]; do sleep 0.1; done" }],
  ];
  world.api.replies.push({ calls });
  const running = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
  const visit = () =>
    fetch(`http://127.0.0.1:${port}/`, { headers: { connection: "close" } }).then(
      (answer) => answer.text(),
      (error) => error.cause.code,
    );
  await until(async () => (await visit()) === "dev");
  await until(() => running.stderr.includes(`server on port ${site.port} cannot be reached`));
  world.write({ seen: "" });
  await until(() => running.stderr.includes("A background job could not reach job.test"));
  world.write({ told: "" });
  await until(async () => (await visit()) === "ECONNREFUSED");
  world.write({ gone: "" });
  expect((await running.done).code).toBe(0);
  // The job's refusal is not held against the command that ran meanwhile.
  expect(world.api.results(world.api.requests[1])[2].text).toBe("(exit code 0)");
});

sandboxed("at the prompt each new host asks once, and a question goes when its command ends", async () => {
  const { world, site, at } = await listedWorld(true);
  const curl = (name) => ["Bash", { command: `curl -s ${at(name)} & curl -s ${at(name)}; wait` }];
  const fetched = ["WebFetch", { url: at("yes.test") }];
  const brief = ["Bash", { command: `curl -s ${at("late.test")} & until [ -e end ]; do sleep 0.1; done` }];
  world.api.replies.push({
    calls: [curl("yes.test"), curl("no.test"), curl("yes.test"), curl("no.test"), fetched, brief],
  });
  const terminal = await open(world, {
    args: ["--network", "ask", "--no-checkpoints", "--allowedTools", "WebFetch"],
    rows: 60,
  });
  terminal.enter("go");
  for (const [name, key] of Object.entries({ yes: "y", no: "n" })) {
    await terminal.sees(`allow ${name}.test for this run? (y/n)`);
    terminal.enter(key);
  }
  await terminal.sees(/curl -s .*late\.test.*\n.*\nallow late\.test for this run\?/);
  world.write({ end: "" });
  const screen = await terminal.sees(IDLE);
  expect(screen).toContain("listed hosts only");
  expect(screen.match(/allow (yes|no)\.test for/g)).toHaveLength(2);
  expect(screen.match(/the sandbox blocked: the connection to (no|late)\.test/g)).toHaveLength(3);
  expect(world.api.results()[3].text).toContain("The user said no");
  expect(site.seen).toHaveLength(5);
});

sandboxed("Esc at the question refuses the host for that command only, and the prompt comes back", async () => {
  const { world, site, at } = await listedWorld({});
  const get = ["Bash", { command: `curl -s ${at("new.test")}`, run_in_background: true }];
  world.api.replies.push({ calls: [get] });
  const terminal = await open(world, { args: ["--no-checkpoints"], rows: 60 });
  terminal.enter("go");
  await terminal.sees("allow new.test for this run?");
  terminal.press("Escape");
  await terminal.sees(IDLE);
  expect(site.seen).toEqual([]);
  world.api.replies.push({ calls: [get] });
  terminal.enter("again");
  await terminal.sees(/again[\s\S]*allow new\.test for this run\?/);
  terminal.enter("y");
  await until(() => site.seen.length === 1);
});

testUnder("Landlock", testWith("curl"))(
  "where no list can be enforced, nothing gets out and the user is told",
  async () => {
    const { world, site, at } = await listedWorld({ allowedDomains: ["ok.test"] });
    const commands = { get: `curl -sS ${at("ok.test")}`, local: "echo runs" };
    const off = await runCommands(world, commands, ["--no-sandbox", "--no-checkpoints"]);
    expect(off.get).toMatch(/^Not run: the host allow-list/);
    const partial = await runCommands(world, commands, useTier(world, "Landlock"));
    expect(partial.get).toMatch(FAILED);
    expect(partial.local).toMatch(SUCCEEDED);
    expect(partial.stderr).toContain("Commands get no network at all");
    expect(site.seen).toEqual([]);
  },
);

sandboxed("without a working nsenter, commands get no network", async () => {
  const { world, site, at } = await listedWorld({ allowedDomains: ["ok.test"] });
  stubPrograms(world, { nsenter: "exit 1" });
  const { get, stderr } = await runCommands(world, { get: `curl -sS ${at("ok.test")}` }, ["--no-checkpoints"]);
  expect(get).toContain("cannot enforce the host allow-list here");
  expect(stderr).toContain("it needs a working nsenter");
  expect(site.seen).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "on macOS, faked, the profile has loopback alone and the proxy wants its token",
  async () => {
    const { world, own, at } = await listedWorld({ allowedDomains: ["ok.test"], deniedDomains: ["localhost:5432"] });
    writeFiles(world.root, { "darwin.cjs": 'Object.defineProperty(process, "platform", { value: "darwin" });' });
    world.env.NODE_OPTIONS = `--require ${world.root}/darwin.cjs`;
    const skipProfile = `echo "$2" >${world.root}/profile; until [ "$1" = -- ]; do shift; done; shift; exec "$@"`;
    stubPrograms(world, { "sandbox-exec": skipProfile, getconf: `echo ${world.env.TMPDIR}` });
    const commands = { get: `curl -sS ${at("ok.test")}`, stranger: `curl -si -x "\${http_proxy#*@}" ${at("ok.test")}` };
    const { get, stranger } = await runCommands(world, commands, ["--no-checkpoints"]);
    expect(get).toContain("site: GET");
    expect(stranger).toContain("407");
    const profile = readFileSync(join(world.root, "profile"), "utf8");
    expect(profile).not.toMatch(/"\*:\*"|mDNSResponder/);
    for (const port of [5432, new URL(own.env.http_proxy).port]) {
      expect(profile).toContain(`(deny network-outbound (remote ip "localhost:${port}"))`);
    }
  },
);
