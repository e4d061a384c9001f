// Loaded ahead of the command by the build's warm-up. Each run adds what it compiled to the caches in dist/.
const { writeFileSync } = require("node:fs");
const { basename, dirname, join } = require("node:path");
const vm = require("node:vm");

vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    const name = `${process.env.BUILD_HASH}-${basename(options.filename, ".js")}-${process.version}.cache`;
    process.on("exit", () => writeFileSync(join(dirname(options.filename), name), this.createCachedData()));
  }
};

// The prompt's own code runs only at a terminal.
for (const stream of [process.stdin, process.stdout]) Object.assign(stream, { isTTY: true, setRawMode: () => stream });
