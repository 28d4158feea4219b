import { Pg2DeltaError } from "../errors.js";

/** Loads an optional peer dependency. `need` says what needs which SDK, and `packages` what to install. */
export async function optionalSdk<T>(load: () => Promise<T>, need: string, packages: string): Promise<T> {
  try {
    return await load();
  } catch (cause) {
    if (!/MODULE_NOT_FOUND$/.test((cause as NodeJS.ErrnoException).code ?? "")) throw cause;
    throw new Pg2DeltaError("CONFIG_INVALID", `${need}, which is not installed`, {
      remedy: `Run \`npm install ${packages}\` where pg2delta is installed, with -g if it is global.`,
      cause,
    });
  }
}
