/** `make test` takes a fixed sample of each long sweep. `make chaos` runs them in full. */
import { PLUGIN } from "./pipeline.js";

const IN_FULL = Boolean(process.env.FULL_SWEEPS);

/** From one fault's place to the next. It is odd, so that a sweep that alternates two faults still meets both. */
export const STRIDE = IN_FULL ? 1 : 5;

export const PLUGINS = IN_FULL ? ["test_decoding", "pgoutput"] : [PLUGIN];

/** Every third case. Three tests with the offsets 0, 1 and 2 see all the cases between them. */
export function sample(cases, offset = 0) {
  return cases.filter((_, at) => IN_FULL || at % 3 === offset);
}
