-- One row for each SHARP record and each region that it lists.
CREATE OR REPLACE VIEW region_sharp AS
SELECT link.noaa_ar, s.*
FROM sharp s
LEFT JOIN patch p ON p.harpnum = s.harpnum AND s.series = 'hmi.sharp_cea_720s'
CROSS JOIN LATERAL unnest(coalesce(s.noaa_ars, p.noaa_ars)) AS link (noaa_ar);

-- The intervals that no flare catalog covers for a scope ('region' or 'disk'), and the highest flux
-- in each. That is NULL unless the gap lasts at most a day, and has a reading for every minute. It is
-- also NULL if the flux is rising at the gap's end, since a flare that began in it may peak later.
-- PL/pgSQL prevents inlining, so that callers neither plan this query nor add its estimated cost.
CREATE OR REPLACE FUNCTION coverage_gaps(scope text)
RETURNS TABLE (span tstzrange, max_flux double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$ BEGIN RETURN QUERY
    SELECT gap, CASE WHEN upper(gap) - lower(gap) <= interval '1 day' THEN (
        SELECT max(flux) FROM xray_flux
        WHERE observed_at >= date_trunc('minute', lower(gap)) AND observed_at < upper(gap)
        HAVING count(*) * interval '1 minute' >= upper(gap) - lower(gap)
           AND (array_agg(flux ORDER BY observed_at DESC))[1] >= (
               SELECT flux FROM xray_flux
               WHERE observed_at >= upper(gap) AND observed_at < upper(gap) + interval '1 minute'
           )
    ) END
    FROM unnest('{(,)}'::tstzmultirange - (
        SELECT coalesce(range_agg(spans), '{}') FROM coverage
        WHERE kind = 'flares' OR kind = 'disk_flares' AND scope = 'disk'
    )) gap;
END $$;

-- The peak flux of the flares that start in a window, for one region or (NULL) the full disk, or 0
-- if there are none. It is NULL if a flare of at least `min_flux` in a coverage gap could change it.
-- A statement reads `coverage` and `coverage_gaps` once, since neither depends on the arguments.
CREATE OR REPLACE FUNCTION window_peak(
    region integer, valid_from timestamptz, hours integer, min_flux double precision
) RETURNS TABLE (peak_flux double precision) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN valid_range <@ range_merge(covered) THEN (
        SELECT coalesce(max(f.peak_flux), 0) FROM flare f
        WHERE f.onset >= valid_from AND f.onset < valid_from + hours * interval '1 hour'
          AND (region IS NULL OR f.noaa_ar = region)
        HAVING valid_range <@ covered OR CASE WHEN region IS NULL THEN (
            SELECT bool_and((max_flux < min_flux OR max_flux <= max(f.peak_flux)) IS TRUE)
            FROM coverage_gaps('disk') WHERE span && valid_range
        ) ELSE (
            -- A region's own peak must not bound a gap: that would select cases by their outcome.
            SELECT bool_and((max_flux < min_flux) IS TRUE)
            FROM coverage_gaps('region') WHERE span && valid_range
        ) END
    ) END
    FROM (SELECT tstzrange(valid_from, valid_from + hours * interval '1 hour'), CASE WHEN region IS NULL
        THEN (SELECT range_agg(spans) FROM coverage WHERE kind IN ('flares', 'disk_flares'))
        ELSE (SELECT range_agg(spans) FROM coverage WHERE kind = 'flares')
    END OFFSET 0) arguments (valid_range, covered)  -- OFFSET: computed once, not for each gap
$$;

-- The same, for flares of any size.
CREATE OR REPLACE FUNCTION window_peak(region integer, valid_from timestamptz, hours integer)
RETURNS TABLE (peak_flux double precision) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT peak_flux FROM window_peak(region, valid_from, hours, 0)
$$;
