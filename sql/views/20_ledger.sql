-- The minimum peak flux, in W/m², of a threshold such as 'M' or 'M5'.
CREATE OR REPLACE FUNCTION threshold_flux(threshold text)
RETURNS double precision LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE threshold WHEN 'C' THEN 1e-6::float8 WHEN 'M' THEN 1e-5 WHEN 'X' THEN 1e-4
        ELSE (substr(threshold, 2) || 'e' || strpos('CMX', left(threshold, 1)) - 7)::float8 END;

-- Peer forecasts before 2020 refer to the reported flux scale, so on the true scale their outcome is NULL.
CREATE OR REPLACE FUNCTION outcome(t track, region integer, valid_from timestamptz)
RETURNS TABLE (observed boolean) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT CASE
        WHEN t.peer AND valid_from < '2020-01-01Z' AND (SELECT flux_scale FROM installation) = 'true'
        THEN NULL
        ELSE w.peak_flux >= threshold_flux(t.threshold)
    END
    FROM window_peak(region, valid_from, t.window_hours, threshold_flux(t.threshold)) w
$$;

CREATE OR REPLACE VIEW forecast_outcome AS
SELECT t.forecaster, t.mode, t.schedule, f.noaa_ar, t.threshold, f.issued_at, f.valid_from,
       f.valid_from + t.window_hours * interval '1 hour' AS valid_to,
       t.window_hours, t.lead_day, f.probability, f.warning, f.observed, t.scope, f.issue_id
FROM forecast f JOIN track t ON t.id = f.track_id;
