import { defineConfig } from "vitest/config";

// A deadline here only ends a hang. Clean-up gets as long as a test: deleting an install is slow on a busy disk.
const deadline = (ms: number) => ({ testTimeout: ms, hookTimeout: ms });

export default defineConfig({
  test: {
    globalSetup: "test/support/build-once.ts",
    ...deadline(120_000),
    // Most tests wait on child processes, so more workers than cores pays off.
    maxWorkers: 4,
    isolate: false,
    projects: [
      { extends: true, test: { name: "quick", include: ["test/**/*.test.ts"], exclude: ["test/{slow,compat}/**"] } },
      { extends: true, test: { name: "slow", include: ["test/slow/**/*.test.ts"], ...deadline(600_000) } },
      {
        extends: true,
        test: {
          name: "compat",
          include: ["test/compat/**/*.test.ts"],
          globalSetup: "test/compat/clients.ts",
          ...deadline(600_000),
        },
      },
    ],
  },
});
