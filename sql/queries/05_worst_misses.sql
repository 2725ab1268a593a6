-- The 20 regional ≥M events with the lowest forecast probability.
SELECT (o.valid_from AT TIME ZONE 'UTC')::date AS day, o.mode, o.noaa_ar, o.probability, w.peak_flux
FROM forecast_outcome o, window_peak(o.noaa_ar, o.valid_from, 24, threshold_flux('M')) w
WHERE forecaster = 'flarecast' AND schedule = 'daily' AND scope = 'region'
  AND threshold = 'M' AND window_hours = 24 AND observed
ORDER BY o.probability, w.peak_flux DESC
LIMIT 20;
