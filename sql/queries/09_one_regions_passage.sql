-- The disk transit of the region with the largest flare. Replace the subquery to select another region.
SELECT d.date, d.longitude, d.area, d.spot_class, d.mag_class, h.chis1d, h.mhis1d, h.xhis1d,
       o.mode, o.probability AS m_forecast, o.observed
FROM region_day d
JOIN region_history h ON h.noaa_ar = d.noaa_ar AND h.as_of = d.date::timestamp AT TIME ZONE 'UTC'
LEFT JOIN forecast_outcome o ON o.noaa_ar = d.noaa_ar AND o.valid_from = h.as_of
     AND o.forecaster = 'flarecast' AND o.schedule = 'daily' AND o.threshold = 'M' AND o.window_hours = 24
WHERE d.noaa_ar = (
    SELECT noaa_ar FROM flare WHERE noaa_ar IN (SELECT noaa_ar FROM region_day)
    ORDER BY peak_flux DESC NULLS LAST LIMIT 1
)
ORDER BY d.date, o.mode;
