-- Locations, and the notification state of each flare event.

CREATE TABLE location (
    name          text PRIMARY KEY,
    latitude      double precision NOT NULL CHECK (latitude BETWEEN -90 AND 90),
    longitude     double precision NOT NULL CHECK (longitude BETWEEN -180 AND 180),
    frequency_mhz double precision CHECK (frequency_mhz > 0)
);
CREATE UNIQUE INDEX location_name ON location (lower(name));

-- No cascade from location: deleting one would change which flares its subscribers are alerted to.
CREATE TABLE subscriber_location (
    address  text REFERENCES subscriber ON DELETE CASCADE,
    location text REFERENCES location,
    PRIMARY KEY (address, location)
);

ALTER TABLE subscriber ADD COLUMN early_warning boolean NOT NULL DEFAULT false;

CREATE TABLE flare_notification (
    event_id    bigint REFERENCES flare_detection,
    address     text REFERENCES subscriber ON DELETE CASCADE,
    stage       text NOT NULL
        CHECK (stage IN ('warned', 'stood_down', 'alerted', 'ended', 'closed', 'retracted')),
    peak_flux   double precision NOT NULL,
    locations   text[] NOT NULL,
    notified_at timestamptz NOT NULL,
    PRIMARY KEY (event_id, address)
);
CREATE INDEX flare_notification_pending ON flare_notification (event_id)
    WHERE stage IN ('warned', 'alerted', 'ended');

-- Each major flare, as its latest post-flare forecast counted it.
CREATE TABLE counted_flare (
    event_id  bigint PRIMARY KEY REFERENCES flare_detection,
    peak_flux double precision NOT NULL,
    noaa_ar   integer
);

ALTER TABLE subscriber_location ENABLE ROW LEVEL SECURITY;
ALTER TABLE flare_notification ENABLE ROW LEVEL SECURITY;

-- Release 0.2.0 keyed its notification state by peak time. Events are detected after this script
-- has run, so the flux monitor converts each row once its event exists. That release merged
-- overlapping flares, so a row applies to every event from peak_time to covered_until.
ALTER TABLE flare_notice ADD COLUMN covered_until timestamptz, ADD COLUMN summarized boolean;
UPDATE flare_notice n SET summarized = n.peak_time <= coalesce(last_summary.peak_time, '-infinity')
FROM (
    SELECT address, max(peak_time) FILTER (WHERE ended) AS peak_time FROM flare_notice GROUP BY address
) last_summary
WHERE last_summary.address = n.address;
UPDATE flare_notice
SET covered_until = greatest(peak_time, (SELECT flux_until FROM watch WHERE NOT summarized));

-- The new detector resolves more flares. Those that had ended before the upgrade are not announced.
ALTER TABLE watch ADD COLUMN upgraded_at timestamptz;
UPDATE watch SET upgraded_at = flux_until;
