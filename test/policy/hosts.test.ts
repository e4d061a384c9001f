// The allow-list's rules and its address checks, as pure functions. Nothing here opens a connection.
import { promisify } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { localServices, registryHosts } from "../../src/config/registries.js";
import { checkedLookup, isLocalAddress, LocalAddressError } from "../../src/net/addresses.js";
import { parseAuthority, parseHostEntry } from "../../src/policy/hosts.js";
import { judgeCall } from "../../src/sandbox/network/supervisor.js";
import { Traffic } from "../../src/sandbox/network/traffic.js";
import { command, createPolicies, decide, host } from "../support/policy.js";
import { tempDir, writeFiles } from "../support/world.js";

const FUZZ = { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 300) };
const list = (allowed, denied = []) => ({ allowed: allowed.map(parseHostEntry), denied: denied.map(parseHostEntry) });
const verdictOf = (policy, text) => {
  const target = parseAuthority(text);
  return target ? policy.judgeHost({ ...target, port: target.port ?? 443 }) : "invalid";
};

test("entries cover names, subdomains and ports, however they are typed, and a denial wins", () => {
  const policy = createPolicies().make({
    hosts: list(
      [
        " HTTPS://One.test/ ",
        "*.two.test",
        "three.test:8443",
        "bücher.test",
        "127.0.0.1:5432",
        "localhost",
        "10.9.8.7",
      ],
      ["bad.two.test."],
    ),
    allow: ["WebFetch", "WebFetch(*)", "WebFetch(domain:rule.test)"],
    deny: ["WebFetch(domain:ruled.two.test)"],
  });
  const verdicts = {
    allowed: "one.test ONE.test.:80 a.b.two.test three.test:8443 xn--bcher-kva.test [::1]:5432 0xa090807 rule.test",
    unlisted: "a.one.test one.test.other.test two.test xtwo.test three.test 10.9.8.6 localhost:5433 2130706433",
    denied: "bad.two.test BAD.two.test.:1 ｂad.two.test ruled.two.test",
    local: "127.0.0.2:5432 0:5432 [::ffff:127.0.0.1]:5432",
    invalid:
      "one.test@x.test x.test#.two.test x.test/.two.test .two.test one.test.. one.test:0 one.test:65536 *.two.test",
  };
  for (const [verdict, texts] of Object.entries(verdicts)) {
    for (const text of texts.split(" ")) expect.soft(verdictOf(policy, text), text).toBe(verdict);
  }
  for (const text of ["", "*x.test", "a.*.test", "x.test/path", "a b", "10.0.0.0/8"]) {
    expect(parseHostEntry(text), text).toBeUndefined();
  }
});

test("no spelling of a host gets past a denial, or onto the list", () => {
  const { make } = createPolicies();
  const allowing = make({ hosts: list(["ok.test", "*.sub.test"]) });
  const denying = make({ hosts: list(["*"], ["ok.test", "*.sub.test"]) });
  const noise = fc.constantFrom("", "", "", ..." .。:@/\\#?%*[]-\t\0\u00adx", "%2e", ":80", "..");
  const text = fc.tuple(noise, fc.constantFrom("ok", "OK", "ｏk", "sub", "a.sub"), noise, fc.constant(".test"), noise);
  const seen = new Set();
  const agrees = (pieces) => {
    const written = pieces.join("");
    const verdict = verdictOf(allowing, written);
    seen.add(verdict);
    if (verdict === "invalid") return;
    const reached = new URL(`http://${written}`).hostname;
    const isListed = /^(ok|.+\.sub)\.test\.?$/.test(reached);
    expect(verdict).toBe(isListed ? "allowed" : "unlisted");
    expect(verdictOf(denying, written)).toBe(isListed ? "denied" : "allowed");
  };
  fc.assert(fc.property(text, agrees), FUZZ);
  expect(seen.size).toBe(3);
});

test("loopback, link-local, metadata and own addresses are local in every form, and private ranges are not", () => {
  const own = ["192.0.2.7", "2001:db8::7"];
  const local = "0.0.0.0 127.8.9.1 169.254.169.254 100.100.100.200 :: ::1 fe80::1%eth0 fd00:ec2::254 ff02::1";
  for (const address of [...local.split(" "), ...own]) expect(isLocalAddress(address, own), address).toBe(true);
  for (const address of "10.0.0.1 192.168.1.1 192.0.2.8 2001:db8::8 fd12::1 name.test".split(" ")) {
    expect(isLocalAddress(address, own), address).toBe(false);
  }
  const octet = fc.oneof(fc.constantFrom(0, 127, 169, 254), fc.nat(255));
  const agrees = ([a, b, c, d], prefix) => {
    const expected = a === 0 || a === 127 || a >= 224 || (a === 169 && b === 254);
    expect(isLocalAddress(`${prefix}${a}.${b}.${c}.${d}`, [])).toBe(expected);
  };
  fc.assert(
    fc.property(fc.tuple(octet, octet, octet, octet), fc.constantFrom("", "::ffff:", "64:ff9b::"), agrees),
    FUZZ,
  );
  expect(verdictOf(createPolicies().make({ hosts: list(["*"]) }), "169.254.169.254")).toBe("local");
});

test("a look-up gives only the addresses that passed the check", async () => {
  const answering = (...addresses) =>
    promisify(checkedLookup(async () => addresses.map((address) => ({ address, family: 4 }))))("x.test", { all: true });
  expect(await answering("127.0.0.1", "198.51.100.1")).toEqual([{ address: "198.51.100.1", family: 4 }]);
  await expect(answering("127.0.0.1")).rejects.toThrow(LocalAddressError);
});

test("under a list, neither a whole-tool rule nor bypassPermissions opens a host or lifts the sandbox", async () => {
  const hosts = list(["ok.test"], ["no.test"]);
  const policy = createPolicies().make({ hosts, mode: "bypassPermissions", allow: ["WebFetch"] });
  const calls = [host("ok.test"), host("no.test"), host("new.test"), command("make", true)];
  expect(await Promise.all(calls.map((call) => decide(policy, call)))).toEqual(["allow", "deny", "ask", "ask"]);
  await policy.grant((await policy.judge(...host("new.test"))).always);
  expect(await decide(policy, host("new.test"))).toBe("allow");
  expect(verdictOf(policy, "new.test")).toBe("unlisted");
  expect(await policy.mayMatch("WebFetch(domain:other.test)", ...host("third.test"))).toBe(false);
});

test("the registries come with the mirrors that the user's own configuration names", () => {
  const home = tempDir();
  writeFiles(home, {
    ".npmrc": "@corp:registry=https://npm.test/a/\r\n; registry=https://old.test\r\nproxy=http://proxy.test\r\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:made-up@pip.test/simple # https://note.test\n",
    ".cargo/config.toml": '[source.m]\nregistry = "sparse+http://127.0.0.1:8081/"\n',
  });
  const usual = registryHosts(tempDir(), {});
  expect(usual).toEqual(expect.arrayContaining(["pypi.org", "repository.sonatype.org"]));
  expect(
    registryHosts(home, { GOPROXY: "https://go.test,direct", OTHER: "https://x.test" }).slice(usual.length),
  ).toEqual(["go.test", "npm.test", "pip.test", "localhost:8081"]);
});

test("the local services that the environment names are open, but no proxy, Docker or model endpoint", () => {
  const ports = (env) => localServices(env).map((entry) => Number(entry.split(":")[1]));
  expect(ports({ DATABASE_URL: "postgresql+psycopg://me:p@ss@localhost/db", A: "redis://127.0.0.1:6380/0" })).toEqual([
    5432, 6380,
  ]);
  expect(ports({ A: "jdbc:mysql://[::1]:3307/db", B: "localhost:9092,localhost:9093", PGHOST: "localhost" })).toEqual([
    3307, 9092, 9093, 5432,
  ]);
  expect(ports({ DB_HOST: "127.0.0.1", DB_PORT: "5433" })).toEqual([5433]);
  const others = {
    ...{
      A: "postgres://db.test:5432/localhost",
      B: "http://localhost.test:81",
      C: "http://notlocalhost:82",
      PORT: "3000",
    },
    ...{
      https_proxy: "http://127.0.0.1:3128",
      SAME: "127.0.0.1:3128",
      NO_PROXY: "localhost:83",
      DISPLAY: "localhost:10.0",
    },
    ...{ DOCKER_HOST: "tcp://localhost:2375", ANTHROPIC_BASE_URL: "http://127.0.0.1:4000", HOST: "localhost" },
  };
  expect(ports(others)).toEqual([]);
});

test("under the default list a rule for all of WebFetch holds, but not against the user's no", async () => {
  const policy = createPolicies().make({ hosts: { ...list([]), isDefault: true }, allow: ["WebFetch"] });
  policy.answers.keepForRun({ kind: "host", subject: "no.test", allowed: false });
  expect([await decide(policy, host("new.test")), await decide(policy, host("no.test"))]).toEqual(["allow", "deny"]);
  expect(verdictOf(policy, "new.test")).toBe("unlisted");
});

test("Landlock's supervisor may connect to the proxy and the session's own servers, and never to another machine", async () => {
  async function judged(line) {
    const asked = [];
    const traffic = { sockets: new Set(["7"]), admits: async ({ port }) => asked.push(port) < 0 };
    const errno = await judgeCall(traffic, line.split(" "), { processes: () => [traffic], proxyPort: 3128 });
    if (traffic.triedBypass) return errno ? "bypass" : "leak";
    return asked.length > 0 ? "asks" : errno ? "refused" : "open";
  }
  const outcomes = {
    open: ["tcp 1 127.0.0.1 3128 9", "tcp 1 0:0:0:0:0:ffff:7f00:1 80 7", "tcp 1 0.0.0.0 80 7", "udp 1 192.0.2.1 80"],
    asks: ["tcp 1 127.0.0.1 80 9", "tcp 1 0:0:0:0:0:0:0:1 80 7 9", "tcp 1 127.0.0.2 80 unknown"],
    bypass: [
      "tcp 1 192.0.2.1 3128",
      "tcp 1 2001:db8:0:0:0:0:0:1 80 7",
      "tcp 1 0:0:0:0:0:ffff:c000:201 80",
      "udp 1 127.0.0.53 53",
    ],
    refused: ["tcp 1 127.0.0.1 80"],
  };
  for (const [outcome, lines] of Object.entries(outcomes)) {
    for (const line of lines) expect.soft(await judged(line), line).toBe(outcome);
  }
});

test("Chromium's own calls are refused in silence, but not a page's requests or another program's", async () => {
  const policy = createPolicies().make({ hosts: list([]) });
  async function blocked(host, userAgent) {
    const traffic = new Traffic({ policy, warn() {} }, new Map(), "program");
    expect(await traffic.admits({ host, port: 443 }, userAgent)).toBe(false);
    return traffic.hints(true)[0]?.blocked;
  }
  expect(await blocked("update.googleapis.com", "HeadlessChrome/140")).toBeUndefined();
  expect(await blocked("cdn.test", "HeadlessChrome/140")).toBe("the connection to cdn.test");
  expect(await blocked("update.googleapis.com", "curl/8")).toBe("the connection to update.googleapis.com");
});
