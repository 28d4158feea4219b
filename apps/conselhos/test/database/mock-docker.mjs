// Stands in for `docker`: it answers what conselhos asks, and its "container" is a real cluster in $MOCK_VOLUME.
import { spawnSync } from "node:child_process";
import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";

const { MOCK_VOLUME, MOCK_PROGRAMS, CONSELHOS_DOCKER_PORT: port } = process.env;
const data = join(MOCK_VOLUME, "data");
const { uid, gid } = statSync(MOCK_VOLUME);
const env = { PGDATA: data, PGHOST: "127.0.0.1", PGPORT: port, PGUSER: "conselhos", LC_ALL: "C" };
const tool = (stdio, name, ...args) =>
  spawnSync(join(MOCK_PROGRAMS, name), args, { stdio, env, uid, gid, cwd: MOCK_VOLUME }).status;

const all = process.argv.slice(2);
const [command, ...args] = all.includes("--project-name") ? all.slice(all.indexOf("--project-name") + 2) : all;
if (command === "version" || command === "compose") console.log("28.0");
else if (command === "volume" && existsSync(data)) console.log("[{}]");
else if (command === "ps") console.log(existsSync(join(data, "postmaster.pid")) ? "0a1b" : "");
else if (command === "stop") tool("ignore", "pg_ctl", "stop");
else if (command === "down") rmSync(data, { recursive: true });
else if (command === "exec") process.exitCode = tool("inherit", ...args.slice(args.indexOf("postgres") + 1));
else if (command === "up") {
  if (!existsSync(data)) tool("ignore", "initdb", "-U", "conselhos", "-A", "trust", "-E", "UTF8", "-N");
  tool("ignore", "pg_ctl", "start", "-o", "-h 127.0.0.1 -k ''");
} else process.exitCode = 1;
