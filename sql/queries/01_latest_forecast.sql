-- The latest daily forecast, by descending ≥M probability. A NULL noaa_ar is the full disk.
SELECT (valid_from AT TIME ZONE 'UTC')::date AS day, mode, noaa_ar,
       max(probability) FILTER (WHERE threshold = 'C') AS c,
       max(probability) FILTER (WHERE threshold = 'M') AS m,
       max(probability) FILTER (WHERE threshold = 'X') AS x
FROM forecast_outcome
WHERE forecaster = 'flarecast' AND schedule = 'daily' AND window_hours = 24 AND mode <> 'void'
  AND valid_from = (SELECT max(moment) FROM issue WHERE schedule = 'daily' AND mode <> 'void' AND moment <= now())
GROUP BY 1, 2, 3
ORDER BY mode, m DESC, noaa_ar NULLS FIRST;
