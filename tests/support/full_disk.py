"""A PostgreSQL database that refuses the writes of logins and ingest."""

from contextlib import contextmanager

from sqlalchemy import text


@contextmanager
def simulate_full_disk(site):
    with site.database.begin_write_transaction() as session:
        session.execute(
            text(
                "CREATE FUNCTION fail() RETURNS trigger AS $$ BEGIN RAISE disk_full; END $$ LANGUAGE plpgsql"
            )
        )
        for table in ("sign_in_attempts", "sign_ins", "second_factors", "detections"):
            session.execute(
                text(f"CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION fail()")
            )
    yield
    with site.database.begin_write_transaction() as session:
        session.execute(text("DROP FUNCTION fail CASCADE"))
