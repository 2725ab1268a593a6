-- What followed a minute, for both training labels and outcomes. `peak_flux` is the highest flux
-- from that minute to 30 minutes on. `recovery_minutes` is the time to the first minute below M1,
-- which is 0 if the flux is below M1 already. Each is NULL if a minute that it depends on is missing.
CREATE OR REPLACE FUNCTION flux_outcome(as_of timestamptz)
RETURNS TABLE (peak_flux double precision, recovery_minutes double precision)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT (
        SELECT max(flux) FROM xray_flux
        WHERE observed_at BETWEEN as_of AND as_of + interval '30 minutes'
        HAVING count(*) = 31
    ), (
        SELECT minutes
        FROM (
            SELECT observed_at, extract(epoch FROM observed_at - as_of)::float8 / 60 AS minutes
            FROM xray_flux WHERE observed_at >= as_of AND flux < 1e-5
            ORDER BY observed_at LIMIT 1
        ) recovery
        WHERE minutes = (
            SELECT count(*) FROM xray_flux f
            WHERE f.observed_at >= as_of AND f.observed_at < recovery.observed_at
        )
    )
$$;

CREATE OR REPLACE VIEW nowcast_outcome AS
SELECT n.mode, n.observed_at, n.flux, n.p_m1, n.p_m5, n.p_x1,
       n.peak_flux_p10, n.peak_flux_p50, n.peak_flux_p90,
       n.recovery_minutes_p10, n.recovery_minutes_p50, n.recovery_minutes_p90,
       o.peak_flux AS observed_peak_flux, o.recovery_minutes AS observed_recovery_minutes
FROM nowcast n CROSS JOIN LATERAL flux_outcome(n.observed_at) o
WHERE n.forecaster = 'flarecast';
