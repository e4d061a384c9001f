import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globalSetup: "test/support/build-once.ts",
    testTimeout: 60_000,
    // Most tests wait on child processes, so more workers than cores pays off.
    maxWorkers: 4,
    isolate: false,
    projects: [
      { extends: true, test: { name: "quick", include: ["test/**/*.test.ts"], exclude: ["test/{slow,compat}/**"] } },
      { extends: true, test: { name: "slow", include: ["test/slow/**/*.test.ts"], testTimeout: 600_000 } },
      {
        extends: true,
        test: {
          name: "compat",
          include: ["test/compat/**/*.test.ts"],
          globalSetup: "test/compat/clients.ts",
          testTimeout: 600_000,
        },
      },
    ],
  },
});
