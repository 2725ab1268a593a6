-- Models by product, and the record of nowcasts.

ALTER TABLE model
    ADD COLUMN product text NOT NULL DEFAULT 'forecast' CHECK (product IN ('forecast', 'nowcast'));
CREATE TRIGGER permanent_product BEFORE UPDATE OF product
    ON model EXECUTE FUNCTION refuse_change();

CREATE TABLE nowcast (
    observed_at          timestamptz,
    forecaster           text,
    mode                 text CHECK (mode IN ('live', 'replay')),
    issued_at            timestamptz NOT NULL CHECK (issued_at >= observed_at),
    model_id             integer REFERENCES model,
    flux                 double precision NOT NULL CHECK (flux > 0),
    phase                text NOT NULL CHECK (phase IN ('rising', 'decaying')),
    inputs               text NOT NULL CHECK (inputs IN ('both_channels', 'long_channel', 'no_model')),
    p_m1                 double precision,
    p_m5                 double precision,
    p_x1                 double precision,
    peak_flux_p10        double precision,
    peak_flux_p50        double precision,
    peak_flux_p90        double precision,
    recovery_minutes_p10 double precision,
    recovery_minutes_p50 double precision,
    recovery_minutes_p90 double precision,
    PRIMARY KEY (observed_at, forecaster, mode),
    CHECK (mode = 'replay' OR issued_at <= observed_at + interval '10 minutes'),
    CHECK (0 <= p_x1 AND p_x1 <= p_m5 AND p_m5 <= p_m1 AND p_m1 <= 1),
    CHECK (flux <= peak_flux_p10 AND peak_flux_p10 <= peak_flux_p50 AND peak_flux_p50 <= peak_flux_p90),
    CHECK (0 <= recovery_minutes_p10 AND recovery_minutes_p10 <= recovery_minutes_p50
        AND recovery_minutes_p50 <= recovery_minutes_p90)
);

CREATE TRIGGER permanent BEFORE DELETE OR UPDATE ON nowcast
    FOR EACH ROW WHEN (OLD.mode = 'live') EXECUTE FUNCTION refuse_change();
CREATE TRIGGER whole BEFORE TRUNCATE ON nowcast EXECUTE FUNCTION refuse_change();
