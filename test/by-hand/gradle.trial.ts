// Needs Gradle 7 or later, which Debian and Ubuntu do not package.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { createUser, fingerprint, SETTINGS, testsIn } from "../support/everyday.js";
import { startMavenRepository } from "../support/registries.js";

const buildScript = (url, names) => `
plugins { id "java" }
repositories { maven { url = "${url}"; allowInsecureProtocol = true } }
dependencies { ${names.map((name) => `implementation "example:${name}:1"`).join("; ")} }
`;

describe.each(SETTINGS)("under $name as $user", (setting) => {
  const test = testsIn(setting)("gradle", "python3");

  test("Gradle downloads only what the user lacks, and outlasts their cache", async () => {
    const { url, downloads } = await startMavenRepository(setting.host);
    const files = {
      "settings.gradle": "",
      "build.gradle": buildScript(url, ["one"]),
      "src/main/java/A.java": "class A {}",
    };
    const { world, inside, outside } = await createUser(setting, { files });
    const cache = join(world.home, ".gradle/caches");
    const jars = () => downloads.splice(0).filter((path) => path.endsWith(".jar"));
    const build = { command: "gradle clean jar", timeout: 300_000 };
    await outside("gradle --no-daemon jar");
    expect(jars()).toEqual(["/example/one/1/one-1.jar"]);
    const before = fingerprint(cache);

    world.write({ "build.gradle": buildScript(url, ["one", "two"]) });
    await inside({ build });
    expect(jars()).toEqual(["/example/two/1/two-1.jar"]);
    expect(fingerprint(cache)).toEqual(before);

    rmSync(cache, { recursive: true });
    await inside({ build });
    expect(jars()).toEqual(["/example/one/1/one-1.jar"]);
  });
});
