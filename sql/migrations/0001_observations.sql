-- What the Sun did: reports as they arrived, and what is derived from them.

CREATE TABLE installation (
    id         boolean PRIMARY KEY DEFAULT true CHECK (id),
    flux_scale text    NOT NULL CHECK (flux_scale IN ('true', 'reported')),
    simulated  boolean NOT NULL
);

CREATE TABLE coverage (
    source text,
    kind   text CHECK (kind IN ('flares', 'disk_flares', 'provisional_flares', 'fetched')),
    spans  tstzmultirange NOT NULL,
    PRIMARY KEY (source, kind)
);

CREATE TABLE flare_report (
    reference_time timestamptz CHECK (reference_time = coalesce(peak_time, start_time)),
    onset          timestamptz CHECK (onset = coalesce(start_time, peak_time)),
    catalogue      text CHECK (catalogue IN ('swpc', 'list', 'ncei', 'goes', 'hek', 'ssw')),
    satellite      text,
    start_time     timestamptz,
    peak_time      timestamptz CHECK (peak_time >= start_time),
    end_time       timestamptz,
    goes_class     text CHECK (goes_class ~ '^[ABCMX][0-9]+\.[0-9]+$'),
    noaa_ar        integer CHECK (noaa_ar BETWEEN 1 AND 99999),
    latitude       double precision CHECK (abs(latitude) <= 90),
    longitude      double precision CHECK (abs(longitude) <= 180),
    preferred      boolean NOT NULL,
    PRIMARY KEY (reference_time, onset, catalogue, satellite)
);

CREATE TABLE flare (
    reference_time timestamptz PRIMARY KEY,
    onset          timestamptz NOT NULL CHECK (onset = coalesce(start_time, peak_time)),
    start_time     timestamptz,
    peak_time      timestamptz,
    end_time       timestamptz,
    goes_class     text,
    peak_flux      double precision CHECK (peak_flux > 0),
    noaa_ar        integer,
    latitude       double precision,
    longitude      double precision,
    catalogue      text NOT NULL,
    satellite      text NOT NULL,
    CHECK ((goes_class IS NULL) = (peak_flux IS NULL))
);
CREATE INDEX flare_onset ON flare (onset) INCLUDE (noaa_ar, peak_flux);
CREATE INDEX flare_region ON flare (noaa_ar);

CREATE TABLE summary (
    date   date PRIMARY KEY,
    origin text NOT NULL CHECK (origin IN ('srs', 'json', 'table'))
);

CREATE TABLE region_day (
    date                 date REFERENCES summary,
    noaa_ar              integer CHECK (noaa_ar BETWEEN 1 AND 99999),
    latitude             double precision CHECK (abs(latitude) <= 90),
    longitude            double precision CHECK (abs(longitude) <= 180),
    carrington_longitude double precision,
    area                 double precision CHECK (area >= 0),
    spot_class           text,
    extent               double precision CHECK (extent >= 0),
    number_spots         double precision CHECK (number_spots >= 0),
    mag_class            text,
    PRIMARY KEY (date, noaa_ar)
);
CREATE INDEX region_day_region ON region_day (noaa_ar, date);

CREATE TABLE sharp (
    series      text COLLATE "C" CHECK (series IN ('hmi.sharp_cea_720s', 'hmi.sharp_cea_720s_nrt')),
    harpnum     integer CHECK (harpnum > 0),
    observed_at timestamptz,
    quality     bigint CHECK (quality BETWEEN 0 AND 4294967295),
    usable      boolean NOT NULL DEFAULT true,
    noaa_ars    integer[],
    lat_fwt     double precision,
    lon_fwt     double precision,
    usflux      double precision,
    area_acr    double precision,
    r_value     double precision,
    totusjh     double precision,
    totusjz     double precision,
    absnjzh     double precision,
    savncpp     double precision,
    totpot      double precision,
    meanpot     double precision,
    meanshr     double precision,
    shrgt45     double precision,
    meangam     double precision,
    meangbt     double precision,
    meangbz     double precision,
    meangbh     double precision,
    meanjzd     double precision,
    meanjzh     double precision,
    meanalp     double precision,
    totbsq      double precision,
    totfx       double precision,
    totfy       double precision,
    totfz       double precision,
    epsx        double precision,
    epsy        double precision,
    epsz        double precision,
    PRIMARY KEY (harpnum, observed_at, series)
);
CREATE INDEX sharp_time ON sharp (observed_at);

-- JSOC's HARP-to-NOAA table, for definitive records that name no region themselves.
CREATE TABLE patch (
    harpnum  integer PRIMARY KEY,
    noaa_ars integer[] NOT NULL
);

CREATE TABLE region_history (
    noaa_ar integer,
    as_of   timestamptz,
    cdec    double precision,
    mdec    double precision,
    xdec    double precision,
    edec    double precision,
    logedec double precision,
    xmax1d  double precision,
    chis    integer,
    mhis    integer,
    xhis    integer,
    chis1d  integer,
    mhis1d  integer,
    xhis1d  integer,
    PRIMARY KEY (noaa_ar, as_of)
);
CREATE INDEX region_history_time ON region_history (as_of);

CREATE TABLE bad_row (
    origin  text,
    line    integer,
    digest  text,
    reason  text NOT NULL,
    content text NOT NULL,
    PRIMARY KEY (origin, line, digest)
);

CREATE TABLE feed_state (
    feed         text PRIMARY KEY,
    attempted_at timestamptz NOT NULL,
    succeeded_at timestamptz,
    error        text
);
