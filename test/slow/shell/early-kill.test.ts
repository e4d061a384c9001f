import { expect } from "vitest";
import { bash } from "../../support/fake-api.js";
import { processesWith, SANDBOXES, testUnder, uniqueSeconds, useTier } from "../../support/sandbox.js";
import { createWorld, until } from "../../support/world.js";

for (const tier of SANDBOXES) {
  testUnder(tier)(`a kill at any moment of the sandbox's set-up leaves no process (${tier})`, async () => {
    const tag = uniqueSeconds();
    const killer = `const { prototype } = require("node:child_process").ChildProcess, { spawn } = prototype;
      prototype.spawn = function (options) {
        if (options.args.includes("sleep ${tag}")) setImmediate(() => {
          for (const end = performance.now() + Number(process.env.KILL_AFTER_MS); performance.now() < end; );
          process.kill(process.pid, "SIGKILL");
        });
        return spawn.call(this, options);
      };`;
    const replies = [{ ...bash(`sleep ${tag}`), sticky: true }];
    const world = await createWorld({ replies, homeFiles: { "kill.cjs": killer } });
    const flags = ["-p", "go", ...useTier(world, tier)];
    for (let ms = 0; ms < 8; ms += 0.2) {
      const env = { NODE_OPTIONS: `--require ${world.home}/kill.cjs`, KILL_AFTER_MS: String(ms) };
      expect((await world.run(flags, { env })).signal).toBe("SIGKILL");
    }
    await until(() => processesWith(tag).length === 0);
  });
}
