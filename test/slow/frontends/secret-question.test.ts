import { expect } from "vitest";
import { IDLE, open } from "../../repl/at-terminal.js";
import { ok, read, refused, runCalls, write } from "../../support/calls.js";
import { createWorld, testWith } from "../../support/world.js";

const marker = (name) => `[secret ${name}, hidden by minicoder]`;

testWith("tmux")("the user is asked once whether to show a secret, and the project keeps the answer", async () => {
  const world = await createWorld({ files: { ".env": "A_TOKEN=made-up-first-1\nB_TOKEN=made-up-second-2\n" } });
  const copies = ["A_TOKEN", "B_TOKEN", "B_TOKEN", "ANTHROPIC_API_KEY"].map((name) => write("copy", marker(name)));
  world.api.replies.push({ calls: copies });
  const terminal = await open(world, { args: ["--no-sandbox"] });
  terminal.enter("go");
  await terminal.sees(/show the secret A_TOKEN to the model/);
  terminal.enter("y");
  await terminal.sees(/show the secret B_TOKEN to the model/);
  terminal.enter("n");
  await terminal.sees(IDLE);
  expect(world.api.results()).toEqual([refused("read it again"), ...Array(3).fill(refused("Commands get the real"))]);

  const shown = `A_TOKEN=made-up-first-1\n2→B_TOKEN=${marker("B_TOKEN")}`;
  expect(await runCalls(world, [read(".env")], ["--no-sandbox"])).toEqual([ok(shown)]);
  await world.repl(["/permissions remove A_TOKEN"], ["--no-sandbox"]);
  expect(await runCalls(world, [read(".env")], ["--no-sandbox"])).toEqual([ok(marker("A_TOKEN"))]);
});
