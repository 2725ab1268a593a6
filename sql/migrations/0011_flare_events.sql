-- Each satellite's X-ray readings, the validated flux, and the flares detected in it.

CREATE TABLE xray_reading (
    observed_at         timestamptz,
    flux                double precision,
    observed_flux       double precision,
    short_flux          double precision,
    short_observed_flux double precision,
    secondary           boolean NOT NULL,
    valid               boolean NOT NULL,
    selected            boolean NOT NULL,
    satellite           text COLLATE "C",
    PRIMARY KEY (observed_at, satellite)
);

INSERT INTO xray_reading (observed_at, satellite, flux, secondary, valid, selected)
SELECT observed_at, satellite, flux, false, true, true FROM xray_flux ORDER BY observed_at;

-- The intervals whose readings were migrated, and have yet to pass the validator and the detector.
CREATE TABLE xray_backlog (
    start_time timestamptz PRIMARY KEY,
    end_time   timestamptz NOT NULL
);
INSERT INTO xray_backlog
SELECT min(observed_at), max(observed_at) FROM xray_flux GROUP BY date_trunc('month', observed_at);

CREATE TABLE xray_source (
    role          text PRIMARY KEY CHECK (role IN ('primary', 'secondary')),
    attempted_at  timestamptz NOT NULL,
    newest_time   timestamptz,
    error         text,
    etag          text,
    last_modified text
);

CREATE TABLE flare_detection (
    id              bigint PRIMARY KEY,
    start_time      timestamptz NOT NULL,
    peak_time       timestamptz NOT NULL,
    end_time        timestamptz,
    last_time       timestamptz NOT NULL,
    peak_flux       double precision NOT NULL CHECK (peak_flux > 0),
    background_flux double precision NOT NULL,
    end_reason      text CHECK (end_reason IN ('decayed', 'superseded', 'timed_out', 'data_gap')),
    has_gap         boolean NOT NULL,
    retracted       boolean NOT NULL,
    merged_into     bigint REFERENCES flare_detection,
    CHECK (start_time <= peak_time AND peak_time <= last_time),
    CHECK ((end_time IS NULL) = (end_reason IS NULL))
);
CREATE INDEX flare_detection_start ON flare_detection (start_time);
CREATE INDEX flare_detection_last ON flare_detection (last_time);

-- What NOAA's event list said of an event when it was last polled.
CREATE TABLE flare_location (
    event_id  bigint PRIMARY KEY REFERENCES flare_detection,
    noaa_ar   integer,
    latitude  double precision,
    longitude double precision
);

-- The journal of xray_flux had one row for each minute, whose satellite an import could change.
-- With the satellite in the key, such a change becomes a deletion and an insertion.
CREATE TEMP TABLE minute_change AS
SELECT c.id, c.import_id, c.added, j.*, coalesce(
    lead(j.satellite) OVER (PARTITION BY observed_at ORDER BY c.id), stored.satellite
) AS new_satellite
FROM import_change c
CROSS JOIN json_populate_recordset(NULL::xray_flux, c.rows) j
LEFT JOIN xray_flux stored USING (observed_at)
WHERE c.relation = 'xray_flux';

INSERT INTO import_change (import_id, relation, added, rows)
SELECT import_id, 'xray_reading', added, rows FROM (
    SELECT id, import_id, false AS added, json_agg(json_build_object(
        'observed_at', observed_at, 'satellite', satellite, 'flux', flux,
        'secondary', false, 'valid', true, 'selected', true
    )) AS rows
    FROM minute_change WHERE NOT added GROUP BY id, import_id
    UNION ALL
    SELECT id, import_id, true, json_agg(json_build_object(
        'satellite', new_satellite, 'first_time', observed_at, 'last_time', observed_at
    ))
    FROM minute_change WHERE new_satellite IS DISTINCT FROM satellite GROUP BY id, import_id
) converted ORDER BY id, added;
DELETE FROM import_change WHERE relation = 'xray_flux';

INSERT INTO feed_write
SELECT 'xray_reading', row_key || jsonb_build_object('satellite', satellite), after_import
FROM feed_write JOIN (
    SELECT observed_at, satellite FROM minute_change WHERE NOT added
    UNION SELECT observed_at, satellite FROM xray_flux
) readings ON observed_at = (row_key ->> 'observed_at')::timestamptz
WHERE relation = 'xray_flux';
DELETE FROM feed_write WHERE relation = 'xray_flux';
DROP TABLE minute_change;

-- Journals the readings whose received values an import changes. A change of validity alone is
-- derived, and is not journaled. Insertions and feed writes are recorded by the code that makes
-- them, because a row trigger and a journal entry for each minute would double an import's time.
CREATE FUNCTION journal_reading_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO import_change (import_id, relation, added, rows)
    SELECT current_setting('flarecast.import')::integer, TG_TABLE_NAME, false, json_agg(o)
    FROM old_rows o JOIN new_rows n USING (observed_at, satellite)
    WHERE (o.flux, o.observed_flux, o.short_flux, o.short_observed_flux)
        IS DISTINCT FROM (n.flux, n.observed_flux, n.short_flux, n.short_observed_flux)
    HAVING count(*) > 0;
    RETURN NULL;
END $$;

CREATE TRIGGER journal_update AFTER UPDATE ON xray_reading
    REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
    WHEN (coalesce(current_setting('flarecast.import', true), '') NOT IN ('', '0'))
    EXECUTE FUNCTION journal_reading_update();

-- xray_flux becomes a view, which takes over the table's readers and the views defined on it.
CREATE TEMP TABLE dependent_view ON COMMIT DROP AS
SELECT DISTINCT c.oid::regclass::text AS name, pg_get_viewdef(c.oid) AS definition
FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class
WHERE d.classid = 'pg_rewrite'::regclass AND d.refobjid = 'xray_flux'::regclass AND c.relkind = 'v';
ALTER TABLE xray_flux RENAME TO replaced_xray_flux;
CREATE VIEW xray_flux AS
SELECT observed_at, satellite COLLATE "default" AS satellite, coalesce(flux, observed_flux) AS flux
FROM xray_reading WHERE selected;
DO $$
DECLARE
    reader text;
    dependent record;
BEGIN
    FOR dependent IN SELECT * FROM dependent_view LOOP
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', dependent.name, dependent.definition);
    END LOOP;
    FOR reader IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'replaced_xray_flux'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE 'GRANT SELECT ON xray_flux TO ' || reader;
    END LOOP;
END $$;
DROP TABLE replaced_xray_flux;
