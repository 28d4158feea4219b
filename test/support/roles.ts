/** A role that is no superuser, with `grants` run for it (`$role` stands for its name). Returns its name and URL. */
export async function createRole(db, grants = "") {
  const role = `${db.name}_role`;
  await db.sql(`create role ${role} login; ${grants.replaceAll("$role", role)}`);
  return { role, url: db.url.replace("postgres@", `${role}@`) };
}
