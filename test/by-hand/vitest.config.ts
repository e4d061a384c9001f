import { defineConfig } from "vitest/config";

// Trials of tools that are too heavy for CI to install. Run from the repository's root.
export default defineConfig({
  test: { globalSetup: "test/support/build-once.ts", include: ["test/by-hand/*.trial.ts"], testTimeout: 600_000 },
});
