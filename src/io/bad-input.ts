import { Pg2DeltaError } from "../errors.js";

/** The error for a file that cannot be read as it is. */
export function badInput(message: string, remedy: string): Pg2DeltaError {
  return new Pg2DeltaError("BAD_INPUT", message, { remedy });
}
