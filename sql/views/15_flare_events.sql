-- Every detected flare, retracted or not. Its region and position come from the cataloged flare
-- with the nearest peak, or else from the last poll of NOAA's event list.
CREATE OR REPLACE VIEW flare_event_history AS
SELECT e.id, e.start_time, e.peak_time, e.end_time, e.last_time, e.peak_flux, e.background_flux,
       e.end_reason, e.has_gap,
       coalesce(cataloged.noaa_ar, polled.noaa_ar) AS noaa_ar,
       coalesce(cataloged.latitude, polled.latitude) AS latitude,
       coalesce(cataloged.longitude, polled.longitude) AS longitude,
       cataloged.reference_time IS NOT NULL OR polled.event_id IS NOT NULL AS listed,
       e.retracted, e.merged_into
FROM flare_detection e
LEFT JOIN flare_location polled ON polled.event_id = e.id
LEFT JOIN LATERAL (
    SELECT f.* FROM flare f
    WHERE f.reference_time BETWEEN greatest(e.start_time, e.peak_time - interval '10 minutes')
          AND least(e.last_time, e.peak_time + interval '10 minutes')
      AND f.peak_flux >= e.peak_flux / 2 AND f.catalogue NOT IN ('goes', 'detector')
    ORDER BY abs(extract(epoch FROM f.reference_time - e.peak_time)), f.reference_time LIMIT 1
) cataloged ON true;

CREATE OR REPLACE VIEW flare_event AS
SELECT id, start_time, peak_time, end_time, last_time, peak_flux, background_flux, end_reason,
       has_gap, noaa_ar, latitude, longitude, listed
FROM flare_event_history WHERE NOT retracted;
