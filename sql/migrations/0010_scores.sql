-- When each day's and each region's data last changed, so that only stale pages are written again.

CREATE TABLE revision (
    kind       text CHECK (kind IN ('daily', 'hourly', 'issue', 'flares', 'summary', 'other inputs', 'region')),
    subject    text COLLATE "C",
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (kind, subject)
);
CREATE INDEX revision_time ON revision (changed_at);

CREATE FUNCTION utc_day(moment timestamptz) RETURNS date LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (moment AT TIME ZONE 'UTC')::date;

-- Its argument is a query of the statement's `changed` rows, for pairs of kind and subject.
-- `changed_at` never runs backwards, even when the clock does.
CREATE FUNCTION note_revision() RETURNS trigger LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO revision SELECT DISTINCT kind, subject, $1 FROM (%s) touched (kind, subject)
         WHERE subject IS NOT NULL ORDER BY 1, 2
         ON CONFLICT (kind, subject) DO UPDATE SET changed_at = excluded.changed_at',
        TG_ARGV[0]
    ) USING greatest(clock_timestamp(), (SELECT max(changed_at) + interval '1 microsecond' FROM revision));
    RETURN NULL;
END $$;

DO $do$
DECLARE
    watched record;
    event record;
BEGIN
    FOR watched IN SELECT * FROM (VALUES
        ('forecast', $$
            SELECT CASE schedule WHEN 'hourly' THEN 'hourly' ELSE 'daily' END, day::text
            FROM (SELECT DISTINCT track_id, utc_day(valid_from) AS day FROM changed) days
            JOIN track t ON t.id = track_id WHERE window_hours <= 24 $$),
        ('issue', $$ SELECT 'issue', utc_day(moment)::text FROM changed WHERE schedule = 'daily' $$),
        ('issue_input', $$ SELECT 'region', noaa_ar::text FROM changed $$),
        ('flare', $$
            SELECT 'flares', utc_day(onset)::text FROM changed
            UNION SELECT 'region', noaa_ar::text FROM changed $$),
        ('summary', $$ SELECT 'summary', date::text FROM changed $$),
        ('region_day', $$
            SELECT 'summary', date::text FROM changed
            UNION SELECT 'region', noaa_ar::text FROM changed $$),
        ('xray_background', $$ SELECT 'other inputs', date::text FROM changed $$),
        ('sharp', $$
            SELECT 'other inputs', utc_day(observed_at)::text FROM (SELECT DISTINCT observed_at FROM changed) times
            UNION SELECT 'region', unnest(coalesce(s.noaa_ars, p.noaa_ars))::text
            FROM (SELECT DISTINCT harpnum, noaa_ars FROM changed) s LEFT JOIN patch p USING (harpnum) $$),
        ('patch', $$
            SELECT 'other inputs', utc_day(observed_at)::text
            FROM changed JOIN sharp s USING (harpnum) WHERE s.noaa_ars IS NULL
            UNION SELECT 'region', unnest(noaa_ars)::text FROM changed $$)
    ) tables (name, touched)
    LOOP
        FOR event IN SELECT * FROM (VALUES
            ('inserted', 'INSERT', 'NEW'), ('deleted', 'DELETE', 'OLD'),
            ('updated_from', 'UPDATE', 'OLD'), ('updated_to', 'UPDATE', 'NEW')
        ) events (name, statement, side)
        LOOP
            EXECUTE format(
                'CREATE TRIGGER revision_%s AFTER %s ON %I REFERENCING %s TABLE AS changed
                 EXECUTE FUNCTION note_revision(%L)',
                event.name, event.statement, watched.name, event.side, watched.touched
            );
        END LOOP;
    END LOOP;
END $do$;

-- The views are made again after the migrations, these with more columns.
DROP VIEW IF EXISTS head_to_head, rivalry;
DROP FUNCTION IF EXISTS head_to_head_between;
