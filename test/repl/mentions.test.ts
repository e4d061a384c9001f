import { symlinkSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { droppedImages, isOnlyImagePaths } from "../../src/frontends/shared/mentions.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

function dropper(names) {
  const home = tempDir();
  writeFiles(home, Object.fromEntries(names.map((name) => [name, ""])));
  const found = (typed) => droppedImages(typed, { cwd: home, userHome: home }).map(({ path }) => path);
  return { home, found };
}

test.each(["Shot 1.png", "it's (2) & more.JPG", "Screenshot at 9.41.02\u202fAM.png", "ภาพ 100%.webp", "a.png.gif"])(
  "a dropped %s is found in every quoting",
  (name) => {
    const { home, found } = dropper([name]);
    const path = `${home}/${name}`;
    const escaped = path.replace(/[ '()&]/g, "\\$&");
    for (const written of [
      path,
      escaped,
      `"${path}"`,
      `'${path.replaceAll("'", "'\\''")}'`,
      pathToFileURL(path).href,
    ]) {
      for (const typed of [written, `see /etc/hosts and ${written}, please`])
        expect(found(typed), typed).toEqual([path]);
      expect(isOnlyImagePaths(`${written} \n${written}\n`)).toBe(true);
    }
    expect(found(escaped.replace(home, "~"))).toEqual([`~/${name}`]);
  },
);

test("a relative name, a missing file, an address and a link to another kind of file are only text", () => {
  const { home, found } = dropper(["a.png", "key"]);
  symlinkSync(`${home}/key`, `${home}/link.png`);
  expect(found(`a.png ~/b.png https://host${home}/a.png ~/link.png ~/a.png.bak`)).toEqual([]);
  expect(isOnlyImagePaths(`cannot open\n${home}/a.png`)).toBe(false);
  expect([20, 21].map((paths) => isOnlyImagePaths(`${home}/a.png\n`.repeat(paths)))).toEqual([true, false]);
});

test("with -p, @path attaches in the argument under Read's rules, and never in piped text", async () => {
  const files = { "notes.txt": "NOTES", "piped.txt": "PIPED", ".env": "DENIED", "../outside/far.txt": "OUTSIDE" };
  const world = await createWorld({ files });
  const args = ["-p", "explain @notes.txt, @.env @../outside/far.txt @types/node", "--disallowedTools", "Read(.env)"];
  const { code, stdout, stderr } = await world.run(args, { input: "and @piped.txt" });
  expect([code, stdout]).toEqual([0, "done\n"]);
  expect(JSON.stringify(world.api.requests).match(/NOTES|PIPED|DENIED|OUTSIDE/g)).toEqual(["NOTES"]);
  expect(stderr).toMatch(/^warning: Cannot attach \.env.*\nwarning: Cannot attach \.\.\/outside\/far\.txt.*--add-dir/m);
});
