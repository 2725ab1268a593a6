-- Repairs of values that release 0.2.0 stored wrongly. No forecast, report or claim is deleted.

ALTER TABLE feed_state ADD COLUMN minor_omission_key text;

-- 1. A name that both a peer and a submission or named replay had stays with the peer.
ALTER TABLE track DISABLE TRIGGER permanent;
DO $$
DECLARE
    shared_name text;
    new_name text;
BEGIN
    FOR shared_name IN
        SELECT DISTINCT forecaster FROM track
        WHERE NOT peer AND lower(forecaster) IN (SELECT lower(forecaster) FROM track WHERE peer)
    LOOP
        new_name := shared_name || '-local';
        WHILE EXISTS (SELECT FROM track WHERE lower(forecaster) = lower(new_name)) LOOP
            new_name := new_name || '-local';
        END LOOP;
        UPDATE track SET forecaster = new_name WHERE forecaster = shared_name AND NOT peer;
    END LOOP;
END $$;
ALTER TABLE track ENABLE TRIGGER permanent;

-- 2. A peer's forecast that was issued after its deadline is a replay.
CREATE TEMP TABLE late_forecast AS
SELECT f.track_id, f.valid_from, coalesce(f.noaa_ar, 0) AS region, NULL::integer AS replay_track_id
FROM forecast f JOIN track t ON t.id = f.track_id
WHERE t.peer AND t.mode = 'live'
  AND f.issued_at > f.valid_from - (t.lead_day - 1) * interval '24 hours'
                    + least(t.window_hours, 24) * interval '1 hour' / 8;

INSERT INTO track (forecaster, mode, schedule, scope, threshold, window_hours, lead_day, peer)
SELECT forecaster, 'replay', schedule, scope, threshold, window_hours, lead_day, true
FROM track WHERE id IN (SELECT track_id FROM late_forecast) ORDER BY id
ON CONFLICT DO NOTHING;

UPDATE late_forecast SET replay_track_id = replay.id
FROM track live JOIN track replay USING (forecaster, schedule, scope, threshold, window_hours, lead_day)
WHERE live.id = track_id AND replay.mode = 'replay';

UPDATE forecast f SET track_id = late.replay_track_id FROM late_forecast late
WHERE (f.track_id, f.valid_from, coalesce(f.noaa_ar, 0)) = (late.track_id, late.valid_from, late.region);

-- The import journal names those rows by their series, and must follow them for `imports undo`.
UPDATE import_change c SET rows = (
    SELECT json_agg(entry || jsonb_build_object('track_id', coalesce(late.replay_track_id, (entry ->> 'track_id')::integer)))
    FROM jsonb_array_elements(c.rows::jsonb) entry
    LEFT JOIN late_forecast late ON (late.track_id, late.valid_from, late.region) = (
        (entry ->> 'track_id')::integer, (entry ->> 'valid_from')::timestamptz,
        coalesce((entry ->> 'noaa_ar')::integer, 0)
    )
)
WHERE relation = 'forecast' AND EXISTS (SELECT FROM late_forecast);

DROP TABLE late_forecast;

-- 3. A submitted region number of four digits gets its fifth, unless that case is stored too.
-- Region 10000 dates from June 2002, and its predecessors had left the disk by 2003.
UPDATE forecast f
SET noaa_ar = f.noaa_ar + 10000,
    observed = CASE WHEN f.observed IS NOT NULL THEN EXISTS (
        SELECT FROM flare
        WHERE flare.noaa_ar = f.noaa_ar + 10000
          AND onset >= f.valid_from AND onset < f.valid_from + t.window_hours * interval '1 hour'
          AND peak_flux >= CASE t.threshold
              WHEN 'C' THEN 1e-6::float8 WHEN 'M' THEN 1e-5 WHEN 'M5' THEN 5e-5 WHEN 'X' THEN 1e-4 END
    ) END
FROM track t
WHERE t.id = f.track_id AND t.mode = 'replay' AND NOT t.peer AND f.issue_id IS NULL
  AND f.warning IS NULL AND f.noaa_ar < 10000 AND f.valid_from >= '2003-01-01Z'
  AND NOT EXISTS (
      SELECT FROM forecast other
      WHERE (other.track_id, other.valid_from, other.noaa_ar) = (f.track_id, f.valid_from, f.noaa_ar + 10000)
  );

-- 4. Reporting gaps lose the coverage that was inferred from days without any observation.
CREATE TEMP TABLE unobserved_coverage AS
WITH summaries AS (
    SELECT date, lead(date) OVER by_date AS next_date,
           origin = 'table' AND lead(origin) OVER by_date = 'table'
           -- A region west of 76.8° has left the disk by the next day.
           AND greatest(sum(area) FILTER (WHERE coalesce(longitude, 0) <= 76.8),
                        lead(sum(area)) OVER by_date, 0) < 100 AS are_small_tables
    FROM summary LEFT JOIN region_day USING (date) GROUP BY date WINDOW by_date AS (ORDER BY date)
), known_days AS (
    -- A summary's own day, and the spotless days that its table omits after it.
    SELECT coalesce(range_agg(tstzrange(date, CASE WHEN are_small_tables AND (
        SELECT coalesce(bool_or(span @> date::timestamptz AND span @> next_date::timestamptz), true)
        FROM import_span
        WHERE subject = 'regions' AND (span @> date::timestamptz OR span @> next_date::timestamptz)
    ) THEN next_date ELSE date + 1 END)), '{}') AS spans
    FROM summaries
), claims AS (
    SELECT source, kind, range_agg(spans) AS reported, range_agg(silences) AS gaps
    FROM claim GROUP BY source, kind
), unobserved AS (
    SELECT source, kind, range_agg(
        CASE WHEN flux.minute_count * interval '1 minute' >= 0.9 * (upper(gap) - lower(gap))
             THEN multirange(gap) - flux.spans ELSE multirange(gap) END - reported
    ) AS spans
    FROM claims, unnest(gaps) gap, known_days, LATERAL (
        -- The hours with readings, each extended over the longest outage that is tolerated.
        SELECT coalesce(sum(minute_count), 0), coalesce(range_agg(tstzrange(hour, hour + interval '3 hours')), '{}')
        FROM (
            SELECT date_trunc('hour', observed_at), count(*) FROM xray_flux
            WHERE observed_at >= lower(gap) AND observed_at < upper(gap) GROUP BY 1
        ) hours (hour, minute_count)
    ) flux (minute_count, spans)
    -- The last day may use the previous day's area, which alone decides a gap of one day.
    WHERE NOT known_days.spans @> gap AND NOT (
        known_days.spans @> tstzrange(
            least(lower(gap), upper(gap) - interval '25 hours'), upper(gap) - interval '24 hours'
        ) AND (upper(gap) - lower(gap) > interval '24 hours' OR (
            SELECT coalesce(sum(area), 0) < 100 FROM region_day WHERE date = lower(gap)::date - 1
        ))
    )
    GROUP BY source, kind
)
SELECT source, kind, unobserved.spans * coverage.spans AS spans
FROM unobserved JOIN coverage USING (source, kind) WHERE unobserved.spans && coverage.spans;

UPDATE coverage c SET spans = c.spans - u.spans FROM unobserved_coverage u
WHERE (c.source, c.kind) = (u.source, u.kind);

UPDATE forecast f SET observed = NULL
FROM track t, (SELECT range_agg(spans) AS spans FROM unobserved_coverage) removed
WHERE t.id = f.track_id AND f.observed IS NOT NULL AND removed.spans IS NOT NULL
  AND tstzrange(f.valid_from, f.valid_from + t.window_hours * interval '1 hour') && removed.spans
  AND NOT tstzrange(f.valid_from, f.valid_from + t.window_hours * interval '1 hour') <@ (
      SELECT coalesce(range_agg(spans), '{}') FROM coverage
      WHERE kind = 'flares' OR kind = 'disk_flares' AND f.noaa_ar IS NULL
  );

-- The flare history depends on coverage, and ignores gaps of up to 6 h. The next writer computes it.
INSERT INTO history_rebuild SELECT '0015_data_repairs'
WHERE EXISTS (SELECT FROM unobserved_coverage) OR EXISTS (
    SELECT FROM unnest('{(,)}'::tstzmultirange - (
        SELECT range_agg(spans) FROM coverage WHERE kind IN ('flares', 'provisional_flares')
    )) gap WHERE upper(gap) - lower(gap) <= interval '6 hours'
);

DROP TABLE unobserved_coverage;
