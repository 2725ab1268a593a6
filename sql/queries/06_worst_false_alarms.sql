-- The 20 regional ≥M non-events with the highest forecast probability.
SELECT (o.valid_from AT TIME ZONE 'UTC')::date AS day, o.mode, o.noaa_ar, o.probability, i.spot_class, i.mag_class, i.drivers
FROM forecast_outcome o JOIN issue_input i USING (issue_id, noaa_ar)
WHERE forecaster = 'flarecast' AND schedule = 'daily'
  AND threshold = 'M' AND window_hours = 24 AND NOT observed
ORDER BY o.probability DESC
LIMIT 20;
