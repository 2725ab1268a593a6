-- The GOES X-ray flux, and its daily background.

CREATE TABLE xray_flux (
    observed_at timestamptz PRIMARY KEY,
    satellite   text NOT NULL,
    flux        double precision NOT NULL CHECK (flux > 0)
);

CREATE TABLE background_report (
    date       date,
    true_scale boolean,
    flux       double precision NOT NULL CHECK (flux > 0),
    PRIMARY KEY (date, true_scale)
);

CREATE TABLE xray_background (
    date date PRIMARY KEY,
    flux double precision NOT NULL CHECK (flux > 0)
);
