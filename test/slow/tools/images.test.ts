// Images against a strict API: shrunk as they enter, cleared in batches, and kept out of memory.
import { readFileSync, rmSync, statSync } from "node:fs";
import { PhotonImage } from "@silvia-odwyer/photon-node";
import { expect, test } from "vitest";
import { sniffImage } from "../../../src/images/image.js";
import { ok, PNG, read, runCalls } from "../../support/calls.js";
import { call } from "../../support/fake-api.js";
import { drawPng, imagesIn } from "../../support/media.js";
import { createWorld } from "../../support/world.js";

const MIB = 2 ** 20;
const block = (bytes, media_type = "image/png") => ({
  type: "image",
  source: { type: "base64", media_type, data: bytes.toString("base64") },
});
const sides = (bytes) => `${sniffImage(bytes).width}x${sniffImage(bytes).height}`;
const sendPrompt = (world, content, ...flags) =>
  world.run(["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose", ...flags], {
    input: `${JSON.stringify({ type: "user", message: { role: "user", content } })}\n`,
  });

test("an 8 MB screenshot is shrunk, and the model is told the factor", async () => {
  const world = await createWorld({ files: { "shot.png": drawPng(2400, 1200, { noise: true }) } });
  const told = ok("scaled from 2400x1200 to 2000x1000; multiply coordinates by 1.20");
  expect(await runCalls(world, [read("shot.png")])).toEqual([told]);
  const [sent] = imagesIn(world.api.requests.at(-1));
  expect(sides(sent)).toBe("2000x1000");
  expect(sent.length).toBeLessThanOrEqual(2 * MIB);
});

test("the 21st tall screenshot is seen, and so are the 20 before it", async () => {
  const world = await createWorld({ files: { "a.png": drawPng(108, 2400) } });
  await runCalls(world, Array(21).fill(read("a.png")));
  expect(imagesIn(world.api.requests.at(-1)).map(sides)).toEqual(Array(21).fill("90x2000"));
});

test("a photo that the camera stored sideways arrives upright", async () => {
  // White on the left, which a quarter turn clockwise brings to the top.
  const rgba = new Uint8Array(2400 * 120 * 4).map((_, at) => ((at >> 2) % 2400 < 1200 || at % 4 === 3 ? 255 : 0));
  const jpeg = Buffer.from(new PhotonImage(rgba, 2400, 120).get_bytes_jpeg(80));
  const exif = Buffer.from("ffe100224578696600004d4d002a00000008000101120003000000010006000000000000", "hex");
  const world = await createWorld({ files: { "a.jpg": Buffer.concat([jpeg.subarray(0, 2), exif, jpeg.subarray(2)]) } });
  await runCalls(world, [read("a.jpg")]);
  const [sent] = imagesIn(world.api.requests.at(-1));
  const pixels = PhotonImage.new_from_byteslice(sent).get_raw_pixels();
  expect([sides(sent), pixels[0] > 200, pixels.at(-2) < 50]).toEqual(["100x2000", true, true]);
});

test("a host's prompt and a user's tool get the same care", async () => {
  const images = [block(drawPng(9000, 9)), block(PNG, "image/jpeg"), block(Buffer.from("no image"))];
  const extension = `export default ({ z }) => ({ name: "x", tools: [
    { name: "Snap", description: "d", input: z.object({}), run: () => ({ text: "t", images: ${JSON.stringify(images)} }) },
  ] });`;
  const world = await createWorld({ files: { "x.mjs": extension }, replies: [call("Snap")] });
  await sendPrompt(world, [{ type: "text", text: "go" }, ...images], "--extension=x.mjs");
  expect(world.api.rejections).toEqual([]);
  const body = world.api.requests.at(-1);
  expect(imagesIn(body).map(sides)).toEqual(["2000x2", "1x1", "2000x2", "1x1"]);
  expect(JSON.stringify(body).match(/Image 1 was scaled|Image 3 was left out/g)).toHaveLength(4);
});

test("past 100 images the older are cleared at once, but not the user's, and inspect shows what was sent", async () => {
  const batch = { thinking: "Look.", calls: Array(10).fill(read("a.png")) };
  const world = await createWorld({ files: { "a.png": PNG, "b.png": drawPng(2, 2) } });
  world.api.replies.push(
    ...Array.from({ length: 12 }, (_, at) => ({ ...batch, calls: [...batch.calls, read("a.png", { limit: at + 1 })] })),
  );
  await sendPrompt(world, [{ type: "text", text: "go" }, block(drawPng(3, 3))]);
  expect(world.api.rejections).toEqual([]);
  const { requests } = world.api;
  expect(requests.map((body) => imagesIn(body).length)).toEqual([1, 12, 23, 34, 45, 56, 67, 78, 89, 100, 50, 61, 72]);
  expect(sides(imagesIn(requests.at(-1))[0])).toBe("3x3");
  expect(JSON.stringify(requests.at(-1))).toContain("cleared to stay within");
  const { stdout } = await world.run(["inspect", "--json"]);
  const messages = (body) => body.messages;
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => messages(JSON.parse(line))),
  ).toEqual(requests.map(messages));
});

test("a session goes on when its file is deleted", async () => {
  const world = await createWorld({ files: { "a.png": PNG } });
  world.api.replies.push({ calls: [read("a.png")] }, () => {
    rmSync(world.sessionFiles()[0]);
    return { calls: [read("a.png", { limit: 1 })] };
  });
  expect((await world.print()).code).toBe(0);
  expect(world.api.rejections).toEqual([]);
  expect(imagesIn(world.api.requests.at(-1))).toContainEqual(PNG);
});

test("images do not stay in memory: in a long session, on a resume, a fork or inspect, nor without a file", async () => {
  const names = Array.from({ length: 100 }, (_, at) => `${at}.png`);
  const image = drawPng(700, 750, { noise: true });
  const world = await createWorld({
    files: Object.fromEntries(names.map((name) => [name, image])),
    api: { retain: false },
  });
  // The images together are 210 MB as text.
  const env = { NODE_OPTIONS: "--max-old-space-size=150" };
  const run = async (...args) => expect(await world.run(args, { env })).toMatchObject({ code: 0 });
  for (const flags of [["--no-session-persistence"], []]) {
    for (let at = 0; at < 100; at += 5)
      world.api.replies.push({ calls: names.slice(at, at + 5).map((name) => read(name)) });
    await run("-p", "go", "--no-checkpoints", ...flags);
    expect(imagesIn(world.api.requests.at(-1)).length).toBeGreaterThanOrEqual(5);
  }
  expect(statSync(world.sessionFiles()[0]).size).toBeGreaterThan(200e6);
  await run("inspect", "--out", "page.html");
  expect(readFileSync(world.path("page.html"), "latin1")).toContain(image.toString("base64", 0, 300));
  await run("-p", "more", "-c", "--no-checkpoints");
  await run("-p", "more", "-c", "--fork-session", "--no-checkpoints");
  expect(imagesIn(world.api.requests.at(-1)).at(-1).equals(image)).toBe(true);
  expect(world.api.rejections).toEqual([]);
});
