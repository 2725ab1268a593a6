-- Reliability of the regional ≥M forecast: the observed event rate in each probability bin.
SELECT mode, bin_from, bin_to, cases, mean_probability, event_rate
FROM reliability
WHERE period = 'all' AND forecaster = 'flarecast' AND schedule = 'daily'
  AND scope = 'region' AND threshold = 'M' AND window_hours = 24
ORDER BY mode, bin_from;
