-- Skill of the regional ≥C forecast for each combination of available inputs.
SELECT o.mode, i.inputs, count(*) AS cases, count(*) FILTER (WHERE observed) AS events,
       brier_skill(avg((probability - observed::integer) ^ 2), avg(observed::integer)::float8) AS bss
FROM forecast_outcome o JOIN issue_input i USING (issue_id, noaa_ar)
WHERE forecaster = 'flarecast' AND schedule = 'daily'
  AND threshold = 'C' AND window_hours = 24 AND observed IS NOT NULL
GROUP BY 1, 2
ORDER BY 1, 3 DESC;
