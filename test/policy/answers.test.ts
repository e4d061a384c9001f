// The answers that are kept for a project.
import { expect, test } from "vitest";
import { Answers } from "../../src/policy/answers.js";
import { createPolicies } from "../support/policy.js";
import { createWorld, tempDir, writeFiles } from "../support/world.js";

const yes = (subject, kind = "host") => ({ kind, subject, allowed: true });

test("a saved answer holds in later runs and beside another agent's, and one for the run does not", () => {
  const { places } = createPolicies().make({});
  const [one, other] = [new Answers(places), new Answers(places)];
  one.all();
  other.save(yes("a.test"));
  one.save(yes("../b.test"));
  one.save({ ...yes("c.test"), allowed: false });
  one.keepForRun(yes("d.test"));
  expect(one.get("host", "d.test")).toBe(true);

  const later = new Answers(places);
  expect(later.allowed("host").sort()).toEqual(["../b.test", "a.test"]);
  expect([later.get("host", "c.test"), later.get("host", "d.test"), later.get("read", "a.test")]).toEqual([
    false,
    undefined,
    undefined,
  ]);
  expect([later.forget("a.test"), later.forget("a.test")]).toEqual([true, false]);
  expect(new Answers(places).allowed("host")).toEqual(["../b.test"]);
});

test("an answer that cannot be saved holds for the run, with a warning", () => {
  const { places } = createPolicies().make({});
  const dir = tempDir();
  writeFiles(dir, { file: "" });
  const warnings = [];
  const home = `${dir}/file/home`;
  const answers = new Answers({ ...places, home, projectData: `${home}/project` }, (text) => warnings.push(text));
  answers.save(yes("a.test"));
  expect(answers.get("host", "a.test")).toBe(true);
  expect(warnings).toEqual([expect.stringContaining("this run only")]);
});

test("/network keeps a host for this project alone, until /permissions removes it", async () => {
  const world = await createWorld();
  const flags = ["--network", "ask"];
  const listed = async (cwd) => (await world.repl(["/permissions"], flags, { cwd })).stdout;
  const { stdout, stderr } = await world.repl(
    ["/network https://A.test/", "/network localhost", "/network open"],
    flags,
  );
  expect(stdout + stderr).toMatch(/may reach a\.test.*Give a host such as.*Start with --network open/s);
  expect(await listed(world.cwd)).toMatch(/yes to host +a\.test/);
  expect(await listed(world.outside)).not.toContain("a.test");
  await world.repl(["/permissions remove a.test"]);
  expect(await listed(world.cwd)).not.toContain("a.test");
});
