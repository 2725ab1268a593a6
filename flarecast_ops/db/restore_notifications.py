"""The SQL that keeps a restore from repeating messages or reviving removed subscribers.

It runs in the restore's transaction, before any migration, so the replaced database and the backup
may each have the schema of any release.
"""

from datetime import datetime

from psycopg import sql

#: Copies what the replaced database knows to temporary tables.
SAVE_NOTIFICATION_STATE_SQL = """
SELECT pg_advisory_xact_lock(hashtext('flarecast queue'));
CREATE TEMPORARY TABLE known_removal (address_digest bytea);
CREATE TEMPORARY TABLE known_alert (
    address text, threshold text, in_force double precision, told_at timestamptz
);
DO $$ BEGIN
    IF to_regclass('removed_subscriber') IS NOT NULL THEN
        INSERT INTO known_removal SELECT address_digest FROM removed_subscriber;
    END IF;
    -- In releases 0.1.0 and 0.2.0, the only trace of a removal is the subscriber's delivery rows.
    IF to_regclass('outbox') IS NOT NULL THEN
        INSERT INTO known_removal
        SELECT DISTINCT sha256(convert_to(lower(address), 'UTF8'))
        FROM outbox o JOIN mailing ON key = mailing_key
        WHERE kind NOT IN ('unhealthy', 'recovered', 'drift')
          AND NOT EXISTS (SELECT FROM subscriber s WHERE lower(s.address) = lower(o.address));
    END IF;
    IF to_regclass('forecast_alert') IS NOT NULL THEN
        INSERT INTO known_alert
        SELECT address, threshold,
               CASE WHEN state IN ('waiting', 'expired') THEN delivered ELSE in_force END, told_at
        FROM forecast_alert LEFT JOIN outbox USING (address, mailing_key);
    END IF;
END $$;
"""

_APPLY_SQL = """
CREATE TABLE IF NOT EXISTS last_restore (
    id          boolean PRIMARY KEY CHECK (id),
    restored_at timestamptz NOT NULL
);
INSERT INTO last_restore VALUES (true, {now})
ON CONFLICT (id) DO UPDATE SET restored_at = excluded.restored_at;

CREATE TABLE IF NOT EXISTS removed_subscriber (address_digest bytea PRIMARY KEY);
ALTER TABLE removed_subscriber ENABLE ROW LEVEL SECURITY;
INSERT INTO removed_subscriber SELECT address_digest FROM known_removal ON CONFLICT DO NOTHING;
DELETE FROM subscriber
WHERE sha256(convert_to(lower(address), 'UTF8')) IN (SELECT address_digest FROM known_removal);
DELETE FROM outbox
WHERE sha256(convert_to(lower(address), 'UTF8')) IN (SELECT address_digest FROM known_removal);

-- Each forecast alert takes the state that its subscriber is known to have received.
DO $$ BEGIN
    IF to_regclass('forecast_alert') IS NULL THEN
        UPDATE subscriber s SET alerted = in_force IS NOT NULL FROM known_alert k
        WHERE (k.address, k.threshold) = (s.address, s.alert_threshold);
        RETURN;
    END IF;
    UPDATE forecast_alert a SET in_force = delivered, mailing_key = NULL FROM outbox o
    WHERE (o.address, o.mailing_key) = (a.address, a.mailing_key) AND state = 'waiting';
    UPDATE forecast_alert a
    SET in_force = k.in_force, delivered = k.in_force, told_at = k.told_at, mailing_key = NULL
    FROM known_alert k WHERE (k.address, k.threshold) = (a.address, a.threshold);
END $$;
DELETE FROM outbox WHERE state = 'waiting';

-- Webhook sequence numbers must exceed those sent since the backup. setval ignores a NULL name.
SELECT setval(to_regclass('mailing_sequence_seq'), greatest(
    nextval(to_regclass('mailing_sequence_seq')),
    (extract(epoch FROM {now}::timestamptz) * 1000)::bigint
));
"""


def build_notification_script(now: datetime) -> str:
    """Build the script that follows the loading of the backup, for a restore at `now`."""
    return sql.SQL(_APPLY_SQL).format(now=now).as_string()
