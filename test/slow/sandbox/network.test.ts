// The host allow-list on the built command. Names end in .test and go through a stub of the user's proxy, on loopback.

import { spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { IDLE, open } from "../../repl/at-terminal.js";
import { pick, startEditor } from "../../support/editor.js";
import { FAILED, runCommands, SANDBOXES, stubPrograms, testUnder, useTier } from "../../support/sandbox.js";
import { listen, startOwnProxy, startSite } from "../../support/stub-proxy.js";
import { openTerminal } from "../../support/tmux.js";
import { COMMAND, createWorld, testWith, until, writeFiles } from "../../support/world.js";

const sandboxed = testUnder("bubblewrap", testWith("curl", "git", "nsenter", "tmux"));

async function listedWorld(network, options) {
  const [site, own] = [await startSite(), await startOwnProxy()];
  const world = await createWorld({ ...options, homeFiles: { ".minicoder/settings.json": { sandbox: { network } } } });
  Object.assign(world.env, own.env);
  return { world, site, own, at: (name) => `http://${name}:${site.port}/` };
}

sandboxed("commands and WebFetch reach listed hosts only, and a refusal names the host and the flag", async () => {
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
  expect(results.unlisted).toMatch(/blocked the connection to new\.test.*permissions\.allow.*--network open/);
  expect(results.denied).toMatch(/no\.ok\.test.*deniedDomains/);
  expect(results.git).toContain("blocked the connection to forge.test.");
  expect(results.direct).toContain(`blocked the connection to localhost:${site.port}`);
  expect(results.ownProxy).toMatch(FAILED);
  expect(results.loopback).toContain(`blocked the connection to localhost:${site.port}`);
  expect(results.interfaces).toMatch(/lo\n0$/);
  expect(results.service).toBe("(exit code 0)\nthe service speaks first");
  expect(results.login).toMatch(/\n0$/);
  expect(results.unfetched).toMatch(/^Denied: it contacts new\.test.*allowedDomains/);
  expect(site.seen.map(({ url }) => url)).toContain("/info/refs?service=git-upload-pack");
  for (const { headers } of [...site.seen, ...own.seen]) expect(headers.host).toMatch(/^[ab]\.ok\.test:/);
  expect(readFileSync(world.sessionFiles()[0], "utf8")).toContain('"blocked":"the connection to new.test"');
});

sandboxed("a dev server is reachable from the host while it runs, and a job's refusal is told at once", async () => {
  const probe = createServer();
  const port = await listen(probe);
  const { world, at } = await listedWorld({});
  probe.close();
  const serve = (on, host) =>
    `http.createServer((_, r) => r.end("dev")).listen(${on}, "${host}", () => console.log(1))`;
  const calls = [
    ["Bash", { command: `node -e '${serve(port, "localhost")}'`, run_in_background: true }],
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
  world.write({ seen: "" });
  await until(() => running.stderr.includes("could not reach job.test"));
  world.write({ told: "" });
  await until(async () => (await visit()) === "ECONNREFUSED");
  world.write({ gone: "" });
  expect((await running.done).code).toBe(0);
  // The job's refusal is not held against the command that ran meanwhile.
  expect(world.api.results(world.api.requests[1])[2].text).toBe("(exit code 0)");
});

sandboxed("no Node process stays beside the agent, and the network works again after its holder's death", async () => {
  const { world, at } = await listedWorld({ allowedDomains: ["ok.test"] });
  const get = () => ({ calls: [["Bash", { command: `curl -sS ${at("ok.test")}` }]] });
  let children = [];
  world.api.replies.push(get, async () => {
    const { pid } = agent.child;
    const listChildren = () =>
      spawnSync("ps", ["--ppid", `${pid}`, "-o", "pid=,comm="], { encoding: "utf8" })
        .stdout.match(/\d+ .*/g)
        .map((line) => ({ id: Number.parseInt(line, 10), name: line.split(" ")[1] }));
    // A relay for another test's new server may still be on its way out.
    children = await until(() => [listChildren()].find((all) => all.length === 2));
    const holder = children.find(({ name }) => name === "bwrap").id;
    process.kill(holder, "SIGKILL");
    await until(() => !existsSync(`/proc/${holder}`));
    return get();
  });
  const agent = world.start(["-p", "go", "--no-checkpoints"], { input: "" });
  expect((await agent.done).code).toBe(0);
  expect(children.map(({ name }) => name).sort()).toEqual(["bash", "bwrap"]);
  expect(world.api.results()[0].text).toContain("site: GET");
});

sandboxed("a service that the user starts while a command runs is judged too", async () => {
  const { world } = await listedWorld(undefined);
  const command = "touch running; until [ -s port ] && { cat || :; } </dev/tcp/127.0.0.1/$(<port); do sleep 0.1; done";
  const results = runCommands(world, { command }, ["--no-checkpoints"]);
  await until(() => world.exists("running"));
  const port = await listen(createServer((socket) => socket.end("the database\n")));
  world.write({ port: String(port) });
  expect((await results).command).toContain(`blocked the connection to localhost:${port}`);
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
    await terminal.sees(`allow ${name}.test? (y/a/n)`);
    terminal.enter(key);
  }
  await terminal.sees(/curl -s .*late\.test.*\n.*\n(.*\n)?allow late\.test\?/);
  world.write({ end: "" });
  const screen = await terminal.sees(IDLE);
  expect(screen).toContain("listed hosts only");
  expect(screen.match(/allow (yes|no)\.test\?/g)).toHaveLength(2);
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
  await terminal.sees("allow new.test?");
  terminal.press("Escape");
  await terminal.sees(IDLE);
  expect(site.seen).toEqual([]);
  world.api.replies.push({ calls: [get] });
  terminal.enter("again");
  await terminal.sees(/again[\s\S]*allow new\.test\?/);
  terminal.enter("y");
  await until(() => site.seen.length === 1);
});

for (const tier of SANDBOXES) {
  const test = testUnder(tier, testWith("curl", "tmux"));

  test(`"always" holds for the project's next run until it is removed, and a no holds for WebFetch (${tier})`, async () => {
    const { world, site, at } = await listedWorld(undefined);
    const service = `localhost:${await listen(createServer((socket) => socket.end("the database\n")))}`;
    const query = `cat </dev/tcp/${service.replace(":", "/")}`;
    const args = useTier(world, tier);
    const bash = (command) => ["Bash", { command }];
    world.api.replies.push({
      calls: [bash(query), bash(`curl -s ${at("no.test")}`), ["WebFetch", { url: at("no.test") }]],
    });
    const terminal = await open(world, { args: [...args, "--allowedTools", "WebFetch"], rows: 60 });
    terminal.enter("go");
    await terminal.sees(`allow ${service}? (y/a/n)`);
    terminal.enter("a");
    await terminal.sees("allow no.test? (y/a/n)");
    terminal.enter("n");
    await terminal.sees(IDLE);
    const [queried, , fetched] = world.api.results();
    expect(queried.text).toContain("the database");
    expect(fetched.text).toMatch(/^Denied: the user said no to no\.test/);
    expect(site.seen).toEqual([]);

    const later = await runCommands(world, { query, get: `curl -s ${at("no.test")}` }, args);
    expect(later.query).toContain("the database");
    expect(later.get).toContain("--network open");
    expect((await world.run(["doctor"])).stdout).toMatch(new RegExp(`^ok +opened +yes to reaching ${service}$`, "m"));
    expect((await world.repl([`/permissions remove ${service}`])).stdout).toContain("Forgot");
    expect((await runCommands(world, { query }, args)).query).toContain(`blocked the connection to ${service}`);
  });

  test(`a trusted project's hook asks for a host, and so does a job while the prompt waits (${tier})`, async () => {
    const { world, site, at } = await listedWorld(undefined);
    const hook = { hooks: [{ type: "command", command: `curl -s ${at("hook.test")}` }] };
    world.write({ ".minicoder/settings.json": { hooks: { UserPromptSubmit: [hook] } } });
    const command = `echo up; until [ -e now ]; do sleep 0.1; done; curl -s ${at("job.test")}; sleep 60`;
    world.api.replies.push({ calls: [["Bash", { command, run_in_background: true }]] });
    const terminal = await open(world, { args: [...useTier(world, tier), "--trust"], rows: 60 });
    terminal.enter("go");
    await terminal.sees("allow hook.test? (y/a/n)");
    terminal.enter("y");
    await terminal.sees(/ (session|total) · [\s\S]*you>$/);
    world.write({ now: "" });
    await terminal.sees("allow job.test? (y/a/n)");
    terminal.enter("y");
    await until(() => site.seen.length === 2);
    expect(site.seen.map(({ headers }) => headers.host.split(":")[0])).toEqual(["hook.test", "job.test"]);
  });
}

sandboxed("a program that ignores the proxy is explained, and /network open lets it out from then on", async () => {
  const { world } = await listedWorld(undefined);
  const nameServer = createSocket("udp4").on("message", (_, { port }) => nameServer.send("found", port, "127.0.0.1"));
  await once(nameServer.bind(0, "127.0.0.1"), "listening");
  onTestFinished(() => void nameServer.close());
  const command = `exec 3<>/dev/udp/127.0.0.1/${nameServer.address().port}; echo name >&3; head -c 5 <&3`;
  const lookUp = { calls: [["Bash", { command }]] };
  world.api.replies.push(lookUp, { text: "It failed." }, lookUp);
  const terminal = await open(world, { args: ["--no-checkpoints"], rows: 60 });
  terminal.enter("go");
  expect(await terminal.sees(IDLE)).toMatch(/without using\s+\$HTTPS_PROXY[\s\S]*\/network open/);
  expect(world.api.results()[0].text).toContain("Only the user can do that");
  terminal.enter("/network open");
  await terminal.sees("may reach the whole network");
  terminal.enter("again");
  await until(() => world.api.requests.length === 4);
  expect(world.api.results()[0].text).toBe("(exit code 0)\nfound");
  expect((await runCommands(world, { command }, ["--no-checkpoints"])).command).toContain("found");
});

sandboxed('an editor is asked about a host, and its "always" is kept for the project', async () => {
  const { world, site, at } = await listedWorld(undefined);
  const command = `curl -sS ${at("new.test")}`;
  world.api.replies.push({ calls: [["Bash", { command }]] });
  const editor = await startEditor(world, ["--no-checkpoints"], [pick("a")]);
  await editor.prompt((await editor.open()).sessionId, "go");
  expect(editor.asked()[0].options.map(({ kind }) => kind)).toEqual(["allow_once", "allow_always", "reject_once"]);
  expect(await editor.leave()).toEqual({ code: 0, faults: [] });
  await runCommands(world, { command }, ["--no-checkpoints"]);
  expect(site.seen).toHaveLength(2);
});

sandboxed("a trusted project's MCP server asks for a host as it starts", async () => {
  const { world, site, at } = await listedWorld(undefined);
  const args = ["-c", `curl -s -o /dev/null ${at("mcp.test")}; exec node stub.mjs`];
  const stub = readFileSync(join(import.meta.dirname, "../../support/mcp-stub.mjs"));
  world.write({ "stub.mjs": stub, ".mcp.json": { mcpServers: { stub: { command: "sh", args } } } });
  const terminal = openTerminal([process.execPath, COMMAND, "--trust", "--no-checkpoints"], world);
  onTestFinished(() => terminal.close());
  await terminal.sees("allow mcp.test? (y/a/n)");
  terminal.enter("y");
  await until(() => site.seen.length === 1);
  await terminal.sees(/you>$/);
});

testWith("curl")("without a sandbox the default list lapses, and a written one refuses commands", async () => {
  const { world, at } = await listedWorld(undefined);
  const commands = { get: `curl -sS ${at("new.test")}` };
  const flags = ["--no-sandbox", "--no-checkpoints"];
  expect((await runCommands(world, commands, flags)).get).toContain("site: GET");
  writeFiles(world.home, { ".minicoder/settings.json": { sandbox: { network: { allowedDomains: ["ok.test"] } } } });
  expect((await runCommands(world, commands, flags)).get).toMatch(/^Not run: the host allow-list/);
});

sandboxed("--network open and `network: true` open the network, but not past an administrator's list", async () => {
  const { world, at } = await listedWorld(true);
  const get = async (...flags) => (await runCommands(world, { get: `curl -sS ${at("new.test")}` }, flags)).get;
  expect(await get()).toContain("site: GET");
  const list = { sandbox: { network: { allowedDomains: ["ok.test"] } } };
  writeFiles(world.home, { ".minicoder/settings.json": list });
  expect(await get("--network", "open")).toContain("site: GET");
  writeFiles(world.env.MINICODER_MANAGED_DIR, { "managed-settings.json": list });
  expect(await get("--network", "open")).toContain("blocked the connection to new.test");
});

sandboxed("without a working nsenter, commands get no network", async () => {
  const { world, site, at } = await listedWorld({ allowedDomains: ["ok.test"] });
  stubPrograms(world, { nsenter: "exit 1" });
  const { get, stderr } = await runCommands(world, { get: `curl -sS ${at("ok.test")}` }, ["--no-checkpoints"]);
  expect(get).toMatch(FAILED);
  expect(stderr).toContain("it needs a working nsenter, from util-linux. --network open");
  expect(site.seen).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "on macOS, faked, the profile has loopback alone and the proxy wants its token",
  async () => {
    const { world, own, at } = await listedWorld({
      allowedDomains: ["ok.test", "localhost:3306"],
      deniedDomains: ["localhost:5432"],
    });
    writeFiles(world.root, { "darwin.cjs": 'Object.defineProperty(process, "platform", { value: "darwin" });' });
    world.env.NODE_OPTIONS = `--require ${world.root}/darwin.cjs`;
    const skipProfile = `echo "$2" >${world.root}/profile; until [ "$1" = -- ]; do shift; done; shift; exec "$@"`;
    const netstat = "printf 'tcp4 0 0 127.0.0.1.6379 *.* LISTEN\\ntcp6 0 0 *.3306 *.* LISTEN\\n'";
    stubPrograms(world, { "sandbox-exec": skipProfile, getconf: `echo ${world.env.TMPDIR}`, netstat, ls: "exit 1" });
    const commands = { get: `curl -sS ${at("ok.test")}`, stranger: `curl -si -x "\${http_proxy#*@}" ${at("ok.test")}` };
    const { get, stranger } = await runCommands(world, commands, ["--no-checkpoints"]);
    expect(get).toContain("site: GET");
    expect(stranger).toContain("407");
    const profile = readFileSync(join(world.root, "profile"), "utf8");
    expect(profile).not.toMatch(/"\*:\*"|mDNSResponder/);
    expect(profile).not.toContain("localhost:3306");
    for (const port of [5432, 6379, new URL(own.env.http_proxy).port]) {
      expect(profile).toContain(`(deny network-outbound (remote ip "localhost:${port}"))`);
    }
  },
);

sandboxed("a client that waits for an allowed service is served from its first connection", async () => {
  const servers = Array.from({ length: 8 }, () => createServer((socket) => socket.end("served\n")));
  for (const server of servers) onTestFinished(() => void server.close());
  // Below the range from which the system hands ports to other tests.
  const ports = servers.map((_, at) => 21_000 + (process.pid % 1000) * 8 + at);
  const { world } = await listedWorld({ allowedDomains: ports.map((port) => `localhost:${port}`) });
  const wait = (port) => `until { cat || :; } </dev/tcp/127.0.0.1/${port}; do :; done 2>/dev/null &`;
  const command = `${ports.map(wait).join(" ")} touch running; wait`;
  const results = runCommands(world, { command }, ["--no-checkpoints"]);
  await until(() => world.exists("running"));
  for (const [at, server] of servers.entries()) server.listen(ports[at], "127.0.0.1");
  expect((await results).command.match(/served/g)).toHaveLength(8);
});
