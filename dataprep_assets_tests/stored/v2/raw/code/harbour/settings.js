export const database = "postgres://app:lantern7wagon@db.harbour.test/boats";
