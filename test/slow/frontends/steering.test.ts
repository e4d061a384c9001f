import { expect } from "vitest";
import { IDLE, open, sent } from "../../repl/at-terminal.js";
import { userText } from "../../support/calls.js";
import { bash } from "../../support/fake-api.js";
import { createWorld, testWith } from "../../support/world.js";

testWith("tmux")("the model is told that a message came while it worked", async () => {
  const world = await createWorld({ replies: [bash("echo started; until [ -e go ]; do sleep 0.05; done")] });
  const terminal = await open(world, { args: ["--no-sandbox"] });
  terminal.enter("start");
  await terminal.sees(/ {6}started/);
  terminal.enter("also this");
  await terminal.sees("queued: also this");
  await sent(world, () => world.write({ go: "" }));
  expect(userText(world.api.requests[1], -1)).toMatch(/while you were working.*also this$/s);
  await terminal.sees(IDLE);
});
