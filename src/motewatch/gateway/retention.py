"""Delete what has been in the store for longer than the operator wants to keep it.

Age counts from when a thing was stored, not from a reading's own time, so that neither posted
history nor a sensor with a wrong clock is deleted on arrival.
"""

from motewatch.gateway.records import VERDICT, delete_readings, unpack
from motewatch.gateway.store import Store, count

_READINGS_PER_PASS = 200_000


def expire(store: Store, before: int) -> bool:
    """Delete some of what was stored before the time ``before``; say whether more may be due.

    Open incidents and undelivered alerts stay.
    """
    with store.transaction() as db:
        expired = 0
        while expired < _READINGS_PER_PASS:
            row = db.execute("SELECT id, stored, records FROM verdicts ORDER BY id").fetchone()
            if row is None or row[1] >= before:
                break
            records = unpack([row[2]], VERDICT)
            delete_readings(db, records)
            db.execute("DELETE FROM verdicts WHERE id = ?", row[:1])
            expired += len(records)
        count(db, expired=expired)
        db.execute("DELETE FROM incidents WHERE open = 0 AND stored < ?", (before,))
        for table, spent in (
            ("rejected", "1"),
            ("outbox", "id <= (SELECT min(delivered) FROM sinks)"),
        ):
            db.execute(
                f"DELETE FROM {table} WHERE stored < ? AND {spent}"
                f" AND id IN (SELECT id FROM {table} ORDER BY id LIMIT 50000)",
                (before,),
            )
    return expired >= _READINGS_PER_PASS
