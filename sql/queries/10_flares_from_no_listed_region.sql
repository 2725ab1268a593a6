-- Yearly counts of ≥M flares from no listed region, which only the full-disk forecast covers.
SELECT extract(year FROM onset AT TIME ZONE 'UTC')::integer AS year, count(*) AS flares,
       count(*) FILTER (WHERE f.noaa_ar IS NULL) AS with_no_region,
       count(*) FILTER (WHERE f.noaa_ar IS NOT NULL AND d.noaa_ar IS NULL) AS from_an_unlisted_region
FROM flare f
LEFT JOIN region_day d ON d.noaa_ar = f.noaa_ar AND d.date = (onset AT TIME ZONE 'UTC')::date
WHERE peak_flux >= 1e-5
GROUP BY 1
ORDER BY 1;
