-- Probability of detection and false alarm ratio of the full-disk ≥M forecast, by probability threshold.
SELECT mode, level,
       count(*) FILTER (WHERE probability >= level) AS alert_days,
       round(avg((probability >= level)::integer) FILTER (WHERE observed), 2) AS probability_of_detection,
       round(avg((NOT observed)::integer) FILTER (WHERE probability >= level), 2) AS false_alarm_ratio
FROM forecast_outcome, unnest(ARRAY[0.1, 0.2, 0.3, 0.5, 0.7, 0.9]::float8[]) AS level
WHERE forecaster = 'flarecast' AND schedule = 'daily' AND scope = 'disk'
  AND threshold = 'M' AND window_hours = 24 AND observed IS NOT NULL
GROUP BY mode, level
ORDER BY mode, level;
