// The user's files are hidden from commands, while the tools in their home folder go on working.
import { statSync } from "node:fs";
import { describe, expect } from "vitest";
import { createUser, SETTINGS, testsIn } from "../../support/everyday.js";

const TIERS = SETTINGS.filter(({ name, tier }) => name === tier);
const SECRET = "made-up-stripe-key";

describe.each(TIERS)("under $name as $user", (setting) => {
  const test = testsIn(setting);

  for (const [place, dir] of Object.entries({ "in the home folder": "../home/code/shop", elsewhere: "" })) {
    test()(`a project ${place} reads no other project, document or login`, async () => {
      const names = [".config/unknown/login", ".local/share/unknown/login", "notes.txt", "code/billing/key.js"];
      const homeFiles = {
        ...Object.fromEntries([...names, ".cargo/credentials.toml"].map((name) => [name, SECRET])),
        ...{ ".cargo/config.toml": "# shown", ".local/bin/tool": "", "code/shop/a.js": "" },
      };
      const prepare = ({ env, home }) => (env.PATH = `${home}/.local/bin:${home}:${env.PATH}`);
      const files = dir ? {} : { "../outside/key.js": SECRET };
      const { inside } = await createUser(setting, { files, homeFiles, dir, prepare });
      const results = await inside({
        siblings: "! grep -rs stripe ..",
        home: "! grep -rs stripe ~",
        settings: "grep shown ~/.cargo/config.toml",
      });
      expect(Object.values(results).join()).not.toContain(SECRET);
    });
  }

  test("git")("programs, linked settings and linked dependencies in the home folder work", async () => {
    const homeFiles = {
      "kit/1.0/bin/kit": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"',
      "kit/1.0/lib/data": "from the kit",
      "dotfiles/gitconfig": "[include]\npath = ~/.gitconfig-work\n[core]\nexcludesFile = ~/.my-ignores\n",
      "dotfiles/config/git/config": "[user]\nemail = a@example.com\n",
      "dotfiles/private": SECRET,
      ".gitconfig-work": "[user]\nname = A\n",
      ".my-ignores": "ignored\n",
      "code/lib/package.json": {},
      "code/lib/index.js": "console.log('from the link')",
    };
    const prepare = ({ env, home }) => (env.PATH = `${home}/.local/bin:${env.PATH}`);
    const { inside, outside } = await createUser(setting, { homeFiles, prepare });
    await outside(`mkdir -p ~/.local/bin node_modules/@a; chmod +x ~/kit/1.0/bin/kit
      ln -s 1.0 ~/kit/current; ln -s ~/kit/current/bin/kit ~/.local/bin
      ln -s dotfiles/gitconfig ~/.gitconfig; ln -s dotfiles/config ~/.config
      ln -s ~/code/lib node_modules/@a; ln -s ~/dotfiles node_modules/bait; git init -q; touch ignored`);
    const results = await inside({
      kit: "kit",
      git: "git check-ignore ignored && git commit -q --allow-empty -m a && git log",
      linked: "node -r @a/lib -e 0",
      rest: "! cat ~/dotfiles/private node_modules/bait/private",
    });
    expect(results.kit).toContain("from the kit");
    expect(results.git).toContain("A <a@example.com>");
    expect(results.linked).toContain("from the link");
    expect(results.rest).not.toContain(SECRET);
  });

  test("chromium")("Chromium takes a screenshot", async () => {
    const { world, inside } = await createUser(setting, { files: { "page.html": "<h1>Hello</h1>" } });
    await inside({ shot: "chromium --headless --screenshot=shot.png page.html" });
    expect(statSync(world.path("shot.png")).size).toBeGreaterThan(1000);
  });

  test()("pyenv's rehash after an install succeeds, and leaves the user's shims alone", async () => {
    const homeFiles = {
      ".pyenv/shims/pip": "#!/usr/bin/env bash\nset -e\npyenv-rehash",
      ".pyenv/bin/pyenv-rehash": "#!/bin/sh\ntouch ~/.pyenv/shims/new",
    };
    const prepare = ({ env, home }) => (env.PATH = `${home}/.pyenv/shims:${home}/.pyenv/bin:${env.PATH}`);
    const { world, inside, outside } = await createUser(setting, { homeFiles, prepare });
    await outside("chmod +x ~/.pyenv/*/*");
    await inside({ install: "pip install one" });
    expect(world.exists("../home/.pyenv/shims/new")).toBe(false);
  });
});
