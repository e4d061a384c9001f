import { expect, test } from "vitest";
import { bash } from "../../support/fake-api.js";
import { createWorld } from "../../support/world.js";

test("after a rename in several files, undo takes back the turn's lines and keeps the user's comment", async () => {
  const code = (name, end = "") => `${name}();\n\n\n\nend();\n${end}`;
  const replies = [bash("perl -pi -e s/before/after/ a b")];
  const world = await createWorld({ files: { a: code("before"), b: code("before") }, replies });
  await world.print();
  world.write({ b: code("after", "// mine\n") });
  await world.repl(["/undo", "y", "go on"], ["-c"]);
  expect(["a", "b"].map(world.read)).toEqual([code("before"), code("before", "// mine\n")]);
  expect(JSON.stringify(world.api.requests.at(-1).messages)).toContain("deleted (D):\\nM b\\n");
});
