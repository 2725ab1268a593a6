-- Pairs of forecast series with the same target. A peer pairs with both `live` and `replay`. Its lead
-- days 2 and 3, whose schedule is `daily`, pair with the schedule `outlook`. There `rival` has a
-- suffix, as in 'swpc outlook', so that filtering on rival = 'swpc' selects only lead day 1.
-- A peer's late forecasts are a separate series, as in 'swpc replay', which pairs only with `replay`.
CREATE OR REPLACE VIEW rivalry AS
SELECT a.id AS track_id, b.id AS rival_track_id, a.forecaster,
       b.forecaster || CASE WHEN b.peer AND b.mode = 'replay' THEN ' replay' ELSE '' END
                    || CASE WHEN outlook THEN ' outlook' ELSE '' END AS rival,
       CASE WHEN a.peer AND a.mode = 'live' THEN b.mode ELSE a.mode END AS mode,
       CASE WHEN outlook THEN 'outlook' ELSE a.schedule END AS schedule,
       scope, threshold, window_hours, lead_day
FROM track a JOIN track b USING (scope, threshold, window_hours, lead_day),
     LATERAL (SELECT 'outlook' IN (a.schedule, b.schedule)) pair (outlook)
WHERE a.forecaster <> b.forecaster AND (a.schedule = b.schedule OR lead_day > 1)
  AND (a.mode = b.mode OR a.peer AND a.mode = 'live' OR b.peer AND b.mode = 'live')
  AND 'void' NOT IN (a.mode, b.mode);

-- The cases of one forecast series that have a known outcome. Region 0 is the full disk.
CREATE OR REPLACE FUNCTION settled_between(track integer, first_day date, last_day date)
RETURNS TABLE (valid_from timestamptz, region integer, p double precision, event double precision)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT valid_from, coalesce(noaa_ar, 0), probability, observed::integer::float8
    FROM forecast
    WHERE track_id = track AND observed IS NOT NULL
      AND valid_from >= first_day::timestamp AT TIME ZONE 'UTC'
      AND valid_from < (last_day + 1)::timestamp AT TIME ZONE 'UTC'
    OFFSET 0  -- prevents a merge join on valid_from alone, which is quadratic in the region count
$$;

-- Scores of the forecaster `one` and each reference forecast, on their common cases with known outcomes.
CREATE OR REPLACE FUNCTION head_to_head_between(one text, first_day date, last_day date)
RETURNS TABLE (
    forecaster text, rival text, mode text, schedule text, scope text, threshold text,
    window_hours integer, lead_day integer, cases bigint, events bigint,
    brier double precision, rival_brier double precision,
    bss double precision, rival_bss double precision, skill_over_rival double precision,
    bss_within_years double precision, rival_bss_within_years double precision
) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT r.forecaster, r.rival, r.mode, r.schedule, r.scope, r.threshold, r.window_hours,
           r.lead_day, n::bigint, e::bigint, sse / n, reference_sse / n,
           brier_skill(sse / n, e / n), brier_skill(reference_sse / n, e / n),
           1 - sse / nullif(reference_sse, 0),
           1 - sse / nullif(yearly_rate_sse, 0), 1 - reference_sse / nullif(yearly_rate_sse, 0)
    FROM rivalry r
    -- Sums of squared errors (sse) of the forecaster, the reference, and each year's own event rate.
    CROSS JOIN LATERAL (
        SELECT sum(n), sum(e), sum(sse), sum(reference_sse), sum(e * (n - e) / n)
        FROM (
            SELECT count(*)::float8, sum(a.event), sum((a.p - a.event) * (a.p - a.event)),
                   sum((b.p - a.event) * (b.p - a.event))
            FROM settled_between(r.track_id, first_day, last_day) a
            JOIN settled_between(r.rival_track_id, first_day, last_day) b USING (valid_from, region)
            GROUP BY date_part('year', valid_from AT TIME ZONE interval '0')
        ) years (n, e, sse, reference_sse)
    ) paired (n, e, sse, reference_sse, yearly_rate_sse)
    WHERE r.forecaster = one AND n > 0
$$;

CREATE OR REPLACE VIEW head_to_head AS
SELECT * FROM head_to_head_between('flarecast', '1900-01-01', '2999-12-31');
