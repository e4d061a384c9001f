import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

const hasNamespaces = spawnSync("unshare", ["-Urm", "true"]).status === 0;

test.skipIf(!hasNamespaces && !process.env.CI)(
  "a short soak passes, and each check catches its sabotage (needs user namespaces)",
  () => {
    const args = ["--import", "tsx", "scripts/soak/main.ts", "--runs", "18"];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, {
      encoding: "utf8",
      env: { PATH: process.env.PATH },
    });
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(stdout.match(/caught its sabotage/g)).toHaveLength(9);
    expect(stdout).toContain("18 runs from seed 1");
  },
);
