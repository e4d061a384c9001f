import { appendFileSync, readFileSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { newSession } from "../../src/session/open.js";
import { findSession, listSessions, searchSessions } from "../../src/session/store.js";
import { textIn } from "../support/requests.js";
import { createWorld, tempDir } from "../support/world.js";

const DAY_SECONDS = 24 * 60 * 60;

function save(home, cwd, text, { id, name, daysOld = 0 } = {}) {
  const session = newSession({ home, cwd, persist: true, warn: expect.unreachable }, id);
  session.append({ type: "user", kind: "prompt", content: [{ type: "text", text }] });
  session.setStatus({ name });
  session.close();
  const time = Date.now() / 1000 - daysOld * DAY_SECONDS;
  utimesSync(session.path, time, time);
  return session.path;
}

test("the list reads only the ends of the files, and the oldest of 500 sessions still resumes", async () => {
  const world = await createWorld();
  const home = join(world.home, ".minicoder");
  const paths = Array.from({ length: 500 }, (_, age) => save(home, world.cwd, `task ${age}`, { daysOld: age + 1 }));
  // Too large to be read whole, and it takes no room.
  const status = readFileSync(paths[0], "utf8").split("\n").at(-2);
  truncateSync(paths[0], 5 * 1024 ** 3);
  appendFileSync(paths[0], `\n${status}\n`);

  expect(listSessions(home, world.cwd).map((session) => session.title)).toEqual(paths.map((_, age) => `task ${age}`));
  expect((await world.print("-r", "500")).code).toBe(0);
  expect(textIn(world.api.requests[0])).toContain("task 499");
  expect(world.sessionFiles()).toHaveLength(500);
});

test("a session is found by number, name, id or the start of one, and a doubt is never guessed", async () => {
  const home = tempDir();
  save(home, "/shop", "round the Total", { id: "abcd1111", daysOld: 2 });
  save(home, "/shop", "add tax", { id: "abcd2222", name: "Tax", daysOld: 1 });
  save(home, "/blog", "fix the feed", { id: "3333aaaa" });
  const find = (reference) => findSession({ home, cwd: "/shop" }, reference).id;

  expect(["1", "2", "tax", "abcd1", "3333"].map(find)).toEqual([
    "abcd2222",
    "abcd1111",
    "abcd2222",
    "abcd1111",
    "3333aaaa",
  ]);
  expect(() => find("abcd")).toThrow(/Several sessions/);
  for (const reference of ["3", "../x", "nothing"]) expect(() => find(reference)).toThrow(/No session matches/);
  expect(await searchSessions(listSessions(home), "total")).toMatchObject([{ id: "abcd1111" }]);
});
