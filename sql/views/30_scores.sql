-- Counts, by probability, of the forecasts with known outcomes whose windows start on the UTC days
-- first_day to last_day. Whole years are read from `tally`, and partial years from `forecast`.
CREATE OR REPLACE FUNCTION tally_between(first_day date, last_day date)
RETURNS TABLE (
    track_id integer, probability double precision,
    cases bigint, events bigint, warnings bigint, hits bigint
) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT track_id, probability, sum(cases), sum(events), sum(warnings), sum(hits)
    FROM (
        SELECT track_id, probability, cases, events, warnings, hits FROM tally
        WHERE year > extract(year FROM first_day - 1)::integer
          AND year < extract(year FROM last_day + 1)::integer
        UNION ALL
        SELECT f.track_id, f.probability, 1, f.observed::integer,
               (f.warning IS TRUE)::integer, (f.warning IS TRUE AND f.observed)::integer
        FROM (
            SELECT date_trunc('year', (first_day - 1)::timestamp) + interval '1 year',
                   date_trunc('year', (last_day + 1)::timestamp)
        ) whole_years (start_time, end_time)
        CROSS JOIN LATERAL (
            VALUES (first_day::timestamp, least(whole_years.start_time, last_day + 1)),
                   (greatest(whole_years.start_time, whole_years.end_time), (last_day + 1)::timestamp)
        ) partial_year (start_time, end_time)
        CROSS JOIN LATERAL (
            SELECT * FROM forecast
            WHERE valid_from >= partial_year.start_time AT TIME ZONE 'UTC'
              AND valid_from < partial_year.end_time AT TIME ZONE 'UTC' AND observed IS NOT NULL
            OFFSET 0  -- prevents subquery flattening, so that each partial year is a range scan
        ) f
    ) counted
    GROUP BY track_id, probability
$$;

-- Brier skill against the sample's own event rate; NULL if every case had the same outcome.
CREATE OR REPLACE FUNCTION brier_skill(brier double precision, event_rate double precision)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN 1 - brier / nullif(event_rate * (1 - event_rate), 0);

CREATE OR REPLACE FUNCTION score_between(first_day date, last_day date)
RETURNS TABLE (
    forecaster text, mode text, schedule text, scope text, threshold text,
    window_hours integer, lead_day integer, cases bigint, events bigint,
    hits bigint, misses bigint, false_alarms bigint, correct_negatives bigint,
    pod double precision, far double precision, "precision" double precision,
    accuracy double precision, balanced_accuracy double precision,
    tss double precision, hss double precision, best_tss double precision,
    mean_probability double precision, brier double precision, bss double precision,
    roc_area double precision
) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    WITH ranked AS (
        SELECT track_id, probability AS p, cases::float8 AS n, events::float8 AS e, warnings, hits,
               sum(events::float8) OVER by_probability AS events_above,
               sum((cases - events)::float8) OVER by_probability AS non_events_above,
               sum(events::float8) OVER series AS all_events,
               sum((cases - events)::float8) OVER series AS all_non_events
        FROM tally_between(first_day, last_day)
        WINDOW series AS (PARTITION BY track_id), by_probability AS (series ORDER BY probability DESC)
    ), summed AS (
        SELECT track_id, sum(n) AS n, sum(e) AS e,
               sum(warnings::float8) AS warnings, sum(hits::float8) AS hits,
               sum(p * n) / sum(n) AS mean_probability,
               sum(e * (1 - p) * (1 - p) + (n - e) * p * p) / sum(n) AS brier,
               sum((n - e) * (events_above - e / 2) / nullif(all_events * all_non_events, 0)) AS roc_area,
               max(events_above / nullif(all_events, 0) - non_events_above / nullif(all_non_events, 0))
                   AS best_tss
        FROM ranked GROUP BY track_id
    )
    SELECT t.forecaster, t.mode, t.schedule, t.scope, t.threshold, t.window_hours, t.lead_day,
           n::bigint, e::bigint, tp::bigint, fn::bigint, fp::bigint, tn::bigint,
           pod, fp / nullif(tp + fp, 0), tp / nullif(tp + fp, 0), (tp + tn) / n,
           (pod + 1 - pofd) / 2, pod - pofd,
           2 * (tp * tn - fp * fn) / nullif((tp + fn) * (fn + tn) + (tp + fp) * (fp + tn), 0),
           best_tss, mean_probability, brier, brier_skill(brier, e / n), roc_area
    FROM summed s
    JOIN track t ON t.id = s.track_id AND t.mode <> 'void'
    -- Peer and submitted forecasts have no binary warning, so they have no contingency table.
    LEFT JOIN LATERAL (
        SELECT s.hits, e - s.hits, warnings - s.hits, n - e - warnings + s.hits
        WHERE (SELECT warning FROM forecast WHERE track_id = t.id ORDER BY valid_from LIMIT 1) IS NOT NULL
    ) contingency (tp, fn, fp, tn) ON true
    CROSS JOIN LATERAL (SELECT tp / nullif(e, 0), fp / nullif(n - e, 0)) rates (pod, pofd)
$$;

CREATE OR REPLACE FUNCTION reliability_between(first_day date, last_day date)
RETURNS TABLE (
    forecaster text, mode text, schedule text, scope text, threshold text,
    window_hours integer, lead_day integer, bin_from double precision, bin_to double precision,
    cases bigint, events bigint, mean_probability double precision, event_rate double precision
) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT t.forecaster, t.mode, t.schedule, t.scope, t.threshold, t.window_hours, t.lead_day,
           bin / 10, (bin + 1) / 10, n::bigint, e::bigint, forecast / n, e / n
    FROM (
        SELECT track_id, least(floor(probability * 10), 9), sum(cases::float8),
               sum(events::float8), sum(probability * cases)
        FROM tally_between(first_day, last_day) GROUP BY 1, 2
    ) binned (track_id, bin, n, e, forecast)
    JOIN track t ON t.id = binned.track_id AND t.mode <> 'void'
$$;

CREATE OR REPLACE VIEW score_period (period, first_day, last_day) AS
SELECT 'all', date '1900-01-01', date '2999-12-31'
UNION ALL
SELECT year::text, make_date(year, 1, 1), make_date(year, 12, 31)
FROM (SELECT min(year), max(year) FROM tally) years, generate_series(years.min, years.max) year
UNION ALL
SELECT 'last ' || days || ' days', today - days, today - 1
FROM unnest(ARRAY[30, 90, 365]) days, CAST(now() AT TIME ZONE 'UTC' AS date) today;

CREATE OR REPLACE VIEW score AS
SELECT p.period, s.* FROM score_period p, score_between(p.first_day, p.last_day) s;

CREATE OR REPLACE VIEW reliability AS
SELECT p.period, r.* FROM score_period p, reliability_between(p.first_day, p.last_day) r;
