import { Pg2DeltaError } from "../errors.js";

/** `<system identifier>/<database>`. */
function parts(source: string): { server: string; database: string } {
  const [server, database = ""] = source.split(/\/(.*)/s);
  return { server, database };
}

/** The error for a lake, or a table of it, that was synced from `theirs` when the run is connected to `ours`. */
export function otherSource(what: string, theirs: string, ours: string): Pg2DeltaError {
  const [then, now] = [parts(theirs), parts(ours)];
  const message = `${what} comes from another database (${theirs}, not ${ours})`;
  const overwrites = "which overwrites the lake's rows with this database's; earlier versions stay until they expire";
  const remedy =
    then.database === now.database
      ? "The database has the same name, but the server is another one. After pg_upgrade, or a restore from a dump, " +
        `run \`pg2delta sync --adopt\`, ${overwrites}. If this is a copy, such as staging, correct the source's URL instead.`
      : `Check the source's URL, or give the database ${now.database} a lake of its own. Only if it replaces ` +
        `${then.database}, run \`pg2delta sync --adopt\`, ${overwrites}.`;
  return new Pg2DeltaError("NOT_OURS", message, { remedy });
}
