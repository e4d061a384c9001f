import { brotliCompressSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { runAsHost, runCalls, serve } from "../support/extensions.js";
import { call } from "../support/fake-api.js";
import { createWorld, KEY } from "../support/world.js";

const HTML = `<!doctype html><html><head><style>p{color:red}</style><script>track()</script></head><body>
  <h1>Guide</h1><p>See <a href="next">this &amp; that</a>.</p><img alt="dot" src="data:image/png;base64,AAAA">
  <pre><code>npm test</code></pre></body></html>`;
const fetches = (site, ...paths) => paths.map((path) => ["WebFetch", { url: site.url + path }]);

test("WebFetch gives pages as Markdown, in any packing and charset, and says why when it cannot", async () => {
  const html = { "content-type": "text/html" };
  const pages = {
    "/docs/page": [200, { ...html, "content-encoding": "gzip" }, gzipSync(HTML)],
    "/json": [200, { "content-type": "application/json", "content-encoding": "br" }, brotliCompressSync('{"a":"<b>"}')],
    "/koi": [200, html, Buffer.from('<meta charset="koi8-r"><p>\xcd\xc9\xd2</p>', "latin1")],
    "/turkish": [200, { "content-type": "text/plain; charset=windows-1254" }, Buffer.from("a\xf0a\xe7", "latin1")],
    "/missing": [404, html, "<p>No such page</p>"],
    "/zip": [200, { "content-type": "application/zip" }, "PK\0\0"],
    "/corrupt": [200, { "content-encoding": "gzip" }, "not gzip"],
    "/file": [302, { location: "file:///etc/hostname" }],
  };
  const site = await serve(({ url }, response) => response.writeHead(pages[url][0], pages[url][1]).end(pages[url][2]));
  const odd = ["example", `http://me:pw@${site.host}/json`].map((url) => ["WebFetch", { url, prompt: "ignored" }]);
  const calls = [...fetches(site, ...Object.keys(pages)), ...odd];
  const { texts, results } = await runCalls(await createWorld(), calls, ["--allowedTools=WebFetch"]);
  expect(texts).toEqual([
    `# Guide\n\nSee [this & that](${site.url}/docs/next).\n\n![dot](data:)\n\n\`\`\`\nnpm test\n\`\`\``,
    '{"a":"<b>"}',
    "мир",
    "ağaç",
    `${site.url}/missing answered 404. No such page`,
    expect.stringContaining("is not text (application/zip)"),
    expect.stringMatching(/^Cannot fetch .*header/),
    expect.stringContaining("not an http:// or https:// address"),
    expect.stringContaining("not an http:// or https:// address"),
    expect.stringContaining("user name or password"),
  ]);
  expect(results.filter(({ isError }) => !isError)).toHaveLength(4);
  expect(JSON.stringify(site.seen)).not.toContain(KEY);
});

test("each host needs approval before it is contacted, also after a redirect", async () => {
  const other = await serve((_, response) => response.end("elsewhere"));
  const site = await serve((_, response) => response.writeHead(302, { location: other.url }).end());
  const world = await createWorld();
  const calls = [...fetches(site, "/"), ...fetches(other, "/")];
  const { texts } = await runCalls(world, calls, [`--allowedTools=WebFetch(domain:${site.host})`]);
  for (const text of texts) expect(text).toMatch(new RegExp(`^Denied.*WebFetch\\(domain:${other.host}\\)`));
  expect([site.seen.length, other.seen.length]).toEqual([1, 0]);

  world.api.replies.push({ calls: fetches(site, "/") });
  const asked = await runAsHost(world, ["--tools=WebFetch"], () => ({ behavior: "allow" }));
  expect(asked.map((request) => request.decision_reason)).toEqual(
    [site, other].map(({ host }) => `it contacts ${host}`),
  );
  expect(world.api.results()[0].text).toContain("elsewhere");
});

test("WebSearch is one side request, which is paid for and stays out of the conversation", async () => {
  const searched = (content) => ({
    blocks: [
      { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "zod" } },
      { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content },
      { type: "text", text: "Zod 4 is out." },
    ],
    usage: { input: 0, output: 1_000_000, cacheRead: 0, cacheWrite: 0 },
  });
  const hit = { type: "web_search_result", title: "Zod", url: "https://zod.example/", encrypted_content: "opaque" };
  const search = (input) => call("WebSearch", { query: "zod", ...input });
  const replies = [
    ...[search({ allowed_domains: ["zod.example"], blocked_domains: [] }), searched([hit, hit])],
    ...[search(), searched({ type: "web_search_tool_result_error", error_code: "unavailable" })],
    ...[search({ query: "other" }), "From memory: zod 3."],
  ];
  const world = await createWorld({ replies });
  const { stdout } = await world.print("--allowedTools=WebSearch", "--output-format=json");
  const { requests, results, rejections } = world.api;
  expect(rejections).toEqual([]);
  expect(requests[1].tools).toEqual([
    { type: "web_search_20250305", name: "web_search", max_uses: 5, allowed_domains: ["zod.example"] },
  ]);
  expect(requests[1].messages).toHaveLength(1);
  expect([2, 4, 6].map((at) => results(requests[at])[0])).toEqual([
    { text: "Zod 4 is out.\n\nSources:\n- [Zod](https://zod.example/)", isError: false },
    { text: "The search failed: unavailable.", isError: true },
    { text: expect.stringContaining("No search was run"), isError: true },
  ]);
  expect(JSON.stringify(requests.at(-1))).not.toContain("opaque");
  expect(JSON.parse(stdout).usage.output_tokens).toBeGreaterThan(2_000_000);
});

test("a search that the API pauses goes on from where it stopped, but not for ever", async () => {
  const asked = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "zod" } };
  const hit = { type: "web_search_result", title: "Zod", url: "https://zod.example/", encrypted_content: "opaque" };
  const found = { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [hit] };
  const search = call("WebSearch", { query: "zod" });
  const pausesAlways = (body) =>
    body.tools[0].name === "web_search" ? { blocks: [asked], stop: "pause_turn", sticky: true } : "done";
  const replies = [
    search,
    { blocks: [asked], stop: "pause_turn" },
    { blocks: [found, { type: "text", text: "Zod 4 is out." }] },
    search,
    pausesAlways,
  ];
  const world = await createWorld({ replies });
  await world.print("--allowedTools=WebSearch");

  const { requests, results, rejections } = world.api;
  expect(rejections).toEqual([]);
  expect(requests[2].messages.at(-1)).toMatchObject({ role: "assistant", content: [asked] });
  expect(results(requests[3])).toEqual([
    { text: "Zod 4 is out.\n\nSources:\n- [Zod](https://zod.example/)", isError: false },
  ]);
  expect(results()).toEqual([{ text: expect.stringContaining("Try a narrower query"), isError: true }]);
});
