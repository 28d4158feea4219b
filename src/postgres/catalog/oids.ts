/** The first oid that is not built into Postgres. */
export const FIRST_USER_OID = 16_384;
