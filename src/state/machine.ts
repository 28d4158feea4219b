import { homedir } from "node:os";
import { join } from "node:path";

/** Where this machine keeps what cannot go in a lake. */
export function machineFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "pg2delta");
}
