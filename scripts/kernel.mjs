import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";

const FLAGS = ["-O3", "--runtime", "stub", "--importMemory", "--noExportMemory", "--noAssert", "--use", "abort="];

/** Compiles kernel/ into dist/kernel.wasm. That takes seconds, so it is skipped while its inputs are as they were. */
export async function buildKernel(replace) {
  const inputs = [...readdirSync("kernel").map((name) => `kernel/${name}`), "scripts/kernel.mjs", "package.json"];
  const digest = inputs.reduce((hash, path) => hash.update(readFileSync(path)), createHash("sha256")).digest("hex");
  const [output, stamp] = ["dist/kernel.wasm", "dist/kernel.sha256"];
  if (existsSync(output) && existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  const { main } = await import("assemblyscript/asc");
  const { error, stderr } = await main(["kernel/index.ts", "--outFile", output, ...FLAGS], {
    writeFile: (_, bytes) => replace(output, bytes),
  });
  if (error) throw new Error(`the kernel does not compile:\n${stderr}`);
  replace(stamp, digest);
}
