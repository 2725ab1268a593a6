-- Recipients, and the outbox.

CREATE TABLE subscriber (
    address         text PRIMARY KEY,
    daily           boolean NOT NULL,
    alert_threshold text CHECK (alert_threshold IN ('C', 'M', 'X')),
    alert_level     double precision CHECK (alert_level > 0 AND alert_level < 1),
    alerted         boolean NOT NULL,
    CHECK ((alert_threshold IS NULL) = (alert_level IS NULL))
);
CREATE UNIQUE INDEX subscriber_address ON subscriber (lower(address));

-- Content, stored once however many people receive it. `key` names the occasion.
CREATE TABLE mailing (
    key        text PRIMARY KEY,
    kind       text NOT NULL CHECK (kind IN ('bulletin', 'alert', 'unhealthy', 'recovered')),
    subject    text NOT NULL,
    mime       bytea NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE outbox (
    mailing_key text REFERENCES mailing,
    address     text,
    message_id  text NOT NULL UNIQUE,
    state       text NOT NULL CHECK (state IN ('waiting', 'sent', 'refused', 'expired')),
    attempts    integer NOT NULL,
    sent_at     timestamptz,
    error       text,
    PRIMARY KEY (mailing_key, address),
    CHECK ((state = 'sent') = (sent_at IS NOT NULL))
);
CREATE INDEX outbox_waiting ON outbox (mailing_key) WHERE state = 'waiting';
