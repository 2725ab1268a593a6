-- The latest result of each drift check, and the operator's mail about it.

CREATE TABLE drift_check (
    name          text PRIMARY KEY,
    kind          text NOT NULL,
    checked_on    date NOT NULL,
    drifting      boolean,
    text          text NOT NULL,
    last_drift_on date
);

ALTER TABLE mailing
    DROP CONSTRAINT mailing_kind_check,
    ADD CHECK (kind IN ('bulletin', 'correction', 'alert', 'flare', 'unhealthy', 'recovered', 'drift'));
