-- Several alert levels for each subscriber, flare alerts, other channels, and the flux watch.

-- A subscriber's levels for one threshold, and what they have been told about it.
CREATE TABLE forecast_alert (
    address     text REFERENCES subscriber ON DELETE CASCADE,
    threshold   text,
    levels      double precision[] NOT NULL,
    in_force    double precision,
    delivered   double precision,
    told_at     timestamptz,
    mailing_key text REFERENCES mailing,
    PRIMARY KEY (address, threshold),
    CHECK (cardinality(levels) > 0 AND 0 < ALL (levels) AND 1 > ALL (levels))
);

-- An alert in force stays in force. If its mail never left, it will be sent again.
INSERT INTO forecast_alert
SELECT s.address, alert_threshold, ARRAY[alert_level], CASE WHEN alerted THEN alert_level END,
       NULL, newest.created_at, newest.key
FROM subscriber s LEFT JOIN LATERAL (
    SELECT key, created_at FROM outbox o JOIN mailing ON key = mailing_key
    WHERE s.alerted AND o.address = s.address AND kind = 'alert'
    ORDER BY created_at DESC LIMIT 1
) newest ON true
WHERE alert_threshold IS NOT NULL;

ALTER TABLE subscriber
    DROP COLUMN alert_threshold,
    DROP COLUMN alert_level,
    DROP COLUMN alerted,
    ADD COLUMN flare_flux double precision CHECK (flare_flux > 0),
    ADD COLUMN flares_since timestamptz;

-- The highest minute of a flare that a subscriber has been told of.
CREATE TABLE flare_notice (
    address   text REFERENCES subscriber ON DELETE CASCADE,
    peak_time timestamptz,
    peak_flux double precision NOT NULL,
    ended     boolean NOT NULL,
    PRIMARY KEY (peak_time, address)
);

CREATE TABLE channel (
    address text PRIMARY KEY REFERENCES subscriber ON DELETE CASCADE,
    url     text NOT NULL
);

CREATE TABLE signing_key (
    id     boolean PRIMARY KEY CHECK (id),
    secret text NOT NULL
);

CREATE TABLE watch (
    id         boolean PRIMARY KEY CHECK (id),
    flux_until timestamptz NOT NULL
);

ALTER TABLE mailing
    ADD COLUMN brief text NOT NULL DEFAULT '',
    DROP CONSTRAINT mailing_kind_check,
    ADD CHECK (kind IN ('bulletin', 'correction', 'alert', 'flare', 'unhealthy', 'recovered'));
CREATE INDEX mailing_expiry ON mailing (expires_at);
CREATE INDEX outbox_sent ON outbox (sent_at);

-- With row security and no policy, only the owner sees any rows, whatever has been granted. A
-- REVOKE would not do: default privileges grant each new table, and each restored one, again.
ALTER TABLE subscriber ENABLE ROW LEVEL SECURITY;
ALTER TABLE forecast_alert ENABLE ROW LEVEL SECURITY;
ALTER TABLE flare_notice ENABLE ROW LEVEL SECURITY;
ALTER TABLE channel ENABLE ROW LEVEL SECURITY;
ALTER TABLE signing_key ENABLE ROW LEVEL SECURITY;
ALTER TABLE mailing ENABLE ROW LEVEL SECURITY;
ALTER TABLE outbox ENABLE ROW LEVEL SECURITY;
