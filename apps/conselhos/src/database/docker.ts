import { join } from "node:path";
import { packageFolder } from "./migrate.js";
import { NAME, type PrivateRecord, unavailable } from "./record.js";
import type { ClientName, PrivateServer } from "./server.js";
import { type Invocation, probe, run } from "./subprocess.js";

/** The version of the image in docker-compose.yml. */
export const DOCKER_MAJOR = 18;

/** The Compose command, if a Docker engine answers. */
export async function findCompose(): Promise<string[] | undefined> {
  if (!(await probe({ file: "docker", args: ["version", "--format", "{{.Server.Version}}"] }))?.trim())
    return undefined;
  for (const [file, ...args] of [["docker", "compose"], ["docker-compose"]]) {
    if (await probe({ file, args: [...args, "version"] })) return [file, ...args];
  }
  return undefined;
}

/** The service of docker-compose.yml, with a container and a volume named after the record. */
export class DockerServer implements PrivateServer {
  readonly location: string;
  readonly #name: string;
  readonly #record: PrivateRecord;
  #command: string[] | undefined;

  constructor(record: PrivateRecord) {
    this.#name = `${NAME}-${record.id}`;
    this.#record = record;
    this.location = `the Docker volume ${this.#name}_data`;
  }

  /** The image makes the cluster at its first start. */
  async create(): Promise<void> {}

  async isRunning(): Promise<boolean> {
    return (await this.#run(["ps", "--quiet", "--status", "running"])).trim() !== "";
  }

  async start(port: number): Promise<void> {
    // Compose would quietly make an empty volume in the place of a lost one.
    if (this.#record.ready && !(await probe({ file: "docker", args: ["volume", "inspect", `${this.#name}_data`] }))) {
      throw unavailable(`${this.location} is gone`, "Switch to the Docker context that holds it.");
    }
    await this.#run(["up", "--detach", "--wait"], port);
  }

  async stop(): Promise<void> {
    await this.#run(["stop", "--timeout", "600"]);
  }

  async destroy(): Promise<void> {
    await this.#run(["down", "--volumes"]);
  }

  client(name: ClientName, terminal: boolean): Promise<Invocation> {
    const connection = ["--env", `PGUSER=${NAME}`, "--env", `PGDATABASE=${NAME}`];
    return this.#compose(["exec", ...(terminal ? [] : ["-T"]), ...connection, "postgres", name]);
  }

  async #run(args: string[], port?: number): Promise<string> {
    return run(await this.#compose(args, port), `Fix that; \`docker logs ${this.#name}-postgres-1\` may say more.`);
  }

  async #compose(args: string[], port = this.#record.port): Promise<Invocation> {
    this.#command ??= await findCompose();
    if (!this.#command) throw unavailable("it runs in Docker, and no Docker engine answers", "Start Docker.");
    const [file, ...first] = this.#command;
    return {
      file,
      args: [...first, "--file", join(packageFolder(), "docker-compose.yml"), "--project-name", this.#name, ...args],
      env: { ...process.env, CONSELHOS_DOCKER_PORT: String(port), CONSELHOS_DOCKER_PASSWORD: this.#record.password },
    };
  }
}
