-- How each recurring job (issuing, writing pages, watching the flux) last went.
CREATE TABLE job_state (
    job          text PRIMARY KEY,
    attempted_at timestamptz NOT NULL,
    succeeded_at timestamptz,
    error        text
);
