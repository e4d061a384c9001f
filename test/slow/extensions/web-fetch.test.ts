import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { runCalls, serve } from "../../support/extensions.js";
import { createWorld } from "../../support/world.js";

const MIB = 1024 * 1024;

test("WebFetch caps the page, the download and the redirects", async () => {
  const site = await serve(({ url }, response) => {
    const [, kind, number] = url.split("/");
    if (kind === "size")
      return response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("a".repeat(number)));
    if (number === "0") return response.end("arrived");
    response.writeHead(301, { location: `${number - 1}` }).end();
  });
  const endOf = (size) => ["WebFetch", { url: `${site.url}/size/${size}`, offset: 5 * MIB - 1 }];
  const paths = ["/size/30000", "/size/30001", "/hop/10", "/hop/11"];
  const calls = [...paths.map((path) => ["WebFetch", { url: site.url + path }]), endOf(5 * MIB), endOf(6 * MIB)];
  const { texts } = await runCalls(await createWorld(), calls, ["--allowedTools=WebFetch"]);
  expect(texts).toEqual([
    "a".repeat(30_000),
    `${"a".repeat(30_000)}\n[The page has 30,001 characters. Continue with offset 30000.]`,
    `[Redirected to ${site.url}/hop/0]\narrived`,
    expect.stringContaining("redirects more than 10 times"),
    "a",
    "a\n[Only the first 5 MiB were downloaded.]",
  ]);
});

test("neither a page that never ends nor one that the converter cannot finish holds up the agent", async () => {
  const site = await serve(({ url }, response) => {
    response.writeHead(200, { "content-type": "text/html" });
    if (url === "/endless") response.write("<p>Loading");
    // A thousand of these take the converter many seconds, so no machine finishes them all within the deadline.
    else response.end("<ol><li><blockquote>a".repeat(200_000));
  });
  const calls = ["/endless", "/nested"].map((path) => ["WebFetch", { url: site.url + path }]);
  const { texts } = await runCalls(await createWorld(), calls, ["--allowedTools=WebFetch"]);
  expect(texts).toEqual([expect.stringContaining("took over 30 s"), expect.stringContaining("within 10 s")]);
});
