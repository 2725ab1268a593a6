"""A seeded solar simulation for the demo, the tests and the benchmarks. It contains no real data.

Regions emerge, rotate, grow and decay. Each has a latent field strength and twist, which determine
its flare rate and, with added noise, its sunspot classes and SHARP keywords.
"""

import numpy as np
import pandas as pd

from flarecast_ops.core.batch import Batch, Catalog, CoverageClaim, CoverageKind, SummaryOrigin
from flarecast_ops.core.solar import CLASS_FLUX, DEFINITIVE_SERIES, ROTATION_DEGREES_PER_DAY
from flarecast_ops.core.time import DAY, HOUR, to_epoch_seconds

SIMULATION_ORIGIN = "simulated Sun"
_MIN_BACKGROUND_FLUX = 5e-8


def simulate_sun(
    start: pd.Timestamp,
    end: pd.Timestamp,
    *,
    seed: int = 0,
    regions_per_day: float = 0.9,
    series: str = DEFINITIVE_SERIES,
    sharp_every_hours: int = 1,
    first_region: int = 12_000,
) -> Batch:
    """Simulate flares, region summaries, SHARP records and the X-ray background.

    Args:
        start: The inclusive start, at 00:00 UTC.
        end: The exclusive end.
        regions_per_day: The mean emergence rate.
        series: The SHARP series name of the records.
        first_region: The NOAA number of the first region.
    """
    rng = np.random.default_rng(seed)
    states = _simulate_region_states(rng, start, end, regions_per_day)
    states = states.assign(noaa_ar=first_region + states["region"])
    days = pd.date_range(start, end, inclusive="left").as_unit("us")
    listed_states = states[(states["time"].dt.hour == 0) & (states["longitude"].abs() <= 85)]
    sharp_states = states[
        (states["longitude"].abs() <= 80) & (states["time"].dt.hour % sharp_every_hours == 0)
    ]
    return Batch(
        SIMULATION_ORIGIN,
        flares=_simulate_flares(rng, states, end),
        regions=_simulate_region_summaries(rng, listed_states),
        summaries=pd.DataFrame({"date": days, "origin": str(SummaryOrigin.TABLE)}),
        sharp=_simulate_sharp_records(rng, sharp_states).assign(series=series),
        background=_simulate_background(listed_states, days),
        claims=[CoverageClaim(Catalog.LIST, CoverageKind.FLARES, start, end)],
    )


def simulate_flux(sun: Batch, start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    """Simulate the 1-minute X-ray flux in [start, end), in the format of `Batch.xray`.

    Each flare of `sun` rises from the day's background to exactly its class, then decays.
    """
    minutes = pd.date_range(start.ceil("min"), end, freq="min", inclusive="left").as_unit("us")
    times = to_epoch_seconds(minutes)
    flux = np.full(len(times), _MIN_BACKGROUND_FLUX)
    if not sun.background.empty:
        flux = np.interp(
            times, to_epoch_seconds(sun.background["date"] + DAY / 2), sun.background["flux"]
        )
    flux *= 1.06 + 0.04 * np.sin(times / 2_900) + 0.02 * np.sin(times / 470)

    flares = sun.flares.dropna(subset=["peak_time", "goes_class"])
    for flare in flares[flares["peak_time"].between(start - DAY, end + DAY)].itertuples():
        peak_seconds = flare.peak_time.timestamp()
        rise_seconds = max(peak_seconds - flare.start_time.timestamp(), 60)
        flare_slice = slice(
            *np.searchsorted(times, [peak_seconds - rise_seconds, peak_seconds + 12 * rise_seconds])
        )
        # -1 at the start, and 0 at the peak.
        phase = (times[flare_slice] - peak_seconds) / rise_seconds
        shape = np.where(phase < 0, np.exp(-6 * phase**2), 0.5**phase)
        peak_flux = CLASS_FLUX[flare.goes_class[0]] * float(flare.goes_class[1:]) * 1.000001
        flux[flare_slice] = np.maximum(flux[flare_slice], peak_flux * shape)
    return pd.DataFrame({"observed_at": minutes, "satellite": "G18", "flux": flux})


def _simulate_background(listed_states: pd.DataFrame, days: pd.DatetimeIndex) -> pd.DataFrame:
    """Derive the daily X-ray background from the total area of the listed regions."""
    area = listed_states.groupby("time")["area"].sum().reindex(days, fill_value=0).to_numpy()
    flux = _MIN_BACKGROUND_FLUX * (1 + area / 60) ** 0.8
    return pd.DataFrame({"date": days, "flux": flux, "true_scale": True})


def _simulate_region_states(
    rng: np.random.Generator, start: pd.Timestamp, end: pd.Timestamp, regions_per_day: float
) -> pd.DataFrame:
    """Simulate each region's latent state at each hour within 100° of the central meridian."""
    duration_hours = int((end - start) / HOUR) + 1
    region_count = rng.poisson(regions_per_day * (duration_hours / 24 + 20))
    emergence_hour = np.sort(rng.integers(-20 * 24, duration_hours, region_count))
    peak_area = np.exp(rng.normal(4.3, 1.1, region_count)).clip(15, 2500)
    lifetime_hours = (24 * (3 + 0.8 * np.sqrt(peak_area))).clip(max=24 * 24).astype(int)
    region = np.repeat(np.arange(region_count), lifetime_hours)
    age_hours = np.arange(lifetime_hours.sum()) - np.repeat(
        lifetime_hours.cumsum() - lifetime_hours, lifetime_hours
    )

    longitude = (
        rng.uniform(-200, 60, region_count)[region] + age_hours / 24 * ROTATION_DEGREES_PER_DAY
    )
    life_fraction = (age_hours + 1) / lifetime_hours[region]
    twist_oscillation = np.sin(
        age_hours / rng.uniform(15, 40, region_count)[region]
        + rng.uniform(0, 7, region_count)[region]
    )
    states = pd.DataFrame(
        {
            "region": region,
            "time": (start + pd.to_timedelta(emergence_hour[region] + age_hours, unit="h")).as_unit(
                "us"
            ),
            "latitude": (rng.choice([-1, 1], region_count) * rng.normal(16, 6, region_count))[
                region
            ],
            "longitude": longitude,
            "area": 8
            + peak_area[region] * (life_fraction * 4) ** 2 * np.exp(2 - 8 * life_fraction),
            "twist": rng.normal(0, 0.8, region_count)[region]
            + 0.5 * twist_oscillation
            + 0.8
            - 1.6 * life_fraction,
        }
    )
    return states[(abs(longitude) <= 100) & states["time"].between(start, end, inclusive="left")]


def _simulate_flares(
    rng: np.random.Generator, states: pd.DataFrame, end: pd.Timestamp
) -> pd.DataFrame:
    flares_per_day = 0.9 * (states["area"] / 100) ** 0.9 * np.exp(0.9 * states["twist"])
    source_states = states.loc[states.index.repeat(rng.poisson(flares_per_day.clip(upper=20) / 24))]
    flare_count = len(source_states)
    start = source_states["time"] + pd.to_timedelta(rng.integers(0, 60, flare_count), unit="min")
    rise_time = pd.to_timedelta(rng.integers(4, 25, flare_count), unit="min")
    flux = (4e-7 * rng.uniform(size=flare_count) ** -0.95).clip(max=2e-3)
    letters, class_fluxes = np.array(list(CLASS_FLUX)), np.array(list(CLASS_FLUX.values()))
    class_index = np.searchsorted(class_fluxes, flux, side="right") - 1
    magnitude = np.floor(flux / class_fluxes[class_index] * 10) / 10
    has_region = (source_states["longitude"].abs() <= 90) & (rng.uniform(size=flare_count) < 0.93)
    flares = pd.DataFrame(
        {
            "catalogue": str(Catalog.LIST),
            "satellite": "G18",
            "start_time": start,
            "peak_time": start + rise_time,
            "end_time": start + 2 * rise_time,
            "goes_class": np.char.add(letters[class_index], np.char.mod("%.1f", magnitude)),
            "noaa_ar": source_states["noaa_ar"].astype("Int64").where(has_region),
            "latitude": np.nan,
            "longitude": np.nan,
            "preferred": False,
        }
    ).sort_values("peak_time", ignore_index=True)
    # GOES has no spatial resolution, so it cannot separate overlapping flares.
    is_distinct = ~(flares["peak_time"].diff() < pd.Timedelta(minutes=6))
    return flares[is_distinct & (flares["end_time"] < end)].reset_index(drop=True)


def _simulate_region_summaries(
    rng: np.random.Generator, listed_states: pd.DataFrame
) -> pd.DataFrame:
    row_count = len(listed_states)
    area = (listed_states["area"] * np.exp(rng.normal(0, 0.2, row_count))).round(-1).clip(lower=10)
    twist = listed_states["twist"] + rng.normal(0, 0.5, row_count)
    size_index = np.digitize(area, [15, 30, 70, 250, 600])
    complexity = np.where(size_index == 0, 0, 1 + np.digitize(twist + 0.4 * size_index, [1.7, 2.6]))
    class_prefix = np.array(["Ax", "Bx", "Cs", "Da", "Ek", "Fk"])[size_index]
    epoch_days = listed_states["time"].astype("int64") / 86400e6
    return pd.DataFrame(
        {
            "date": listed_states["time"],
            "noaa_ar": listed_states["noaa_ar"].astype("Int64"),
            "latitude": listed_states["latitude"].round(),
            "longitude": listed_states["longitude"].round(),
            "carrington_longitude": (
                (listed_states["longitude"] - epoch_days * ROTATION_DEGREES_PER_DAY) % 360
            ).round(),
            "area": area,
            "spot_class": np.char.add(class_prefix, np.array(list("xoic"))[complexity]),
            "extent": np.sqrt(area / 3).round(),
            "number_spots": 1.0 + rng.poisson(area**0.5 * complexity / 2),
            "mag_class": np.array(["Alpha", "Beta", "Beta-Gamma", "Beta-Gamma-Delta"])[complexity],
        }
    ).sort_values(["date", "noaa_ar"], ignore_index=True)


def _simulate_sharp_records(rng: np.random.Generator, states: pd.DataFrame) -> pd.DataFrame:
    size, twist = states["area"] / 100, states["twist"]

    def sample_power_law(
        scale: float, size_exponent: float, twist_coefficient: float, log_sigma: float = 0.1
    ) -> pd.Series:
        log_noise = rng.normal(0, log_sigma, len(states))
        return (
            (scale * size**size_exponent * np.exp(twist_coefficient * twist + log_noise))
            .astype("float32")
            .astype(float)
        )

    def sample_zero_mean(sigma: float) -> np.ndarray:
        return rng.normal(0, sigma, len(states)).round(6)

    return pd.DataFrame(
        {
            "harpnum": (states["region"] + 1).astype("Int64"),
            "observed_at": states["time"] + (HOUR - pd.Timedelta(seconds=37)),  # a whole TAI hour
            "quality": pd.array([0] * len(states), dtype="Int64"),
            "usable": True,
            "noaa_ars": states["noaa_ar"].astype("str"),
            "lat_fwt": states["latitude"].round(2),
            "lon_fwt": states["longitude"].round(2),
            "usflux": sample_power_law(1.2e22, 0.8, 0),
            "area_acr": sample_power_law(500, 0.8, 0),
            "r_value": np.log10(sample_power_law(4000, 0.9, 0.8, 0.3)).round(3),
            "totusjh": sample_power_law(800, 0.8, 0.3),
            "totusjz": sample_power_law(1.6e13, 0.8, 0.2),
            "absnjzh": sample_power_law(70, 0.8, 0.8, 0.4),
            "savncpp": sample_power_law(3e12, 0.8, 0.7, 0.4),
            "totpot": sample_power_law(1.8e23, 1, 0.5),
            "meanpot": sample_power_law(6000, 0.2, 0.4),
            "meanshr": sample_power_law(31, 0.05, 0.15, 0.04),
            "shrgt45": sample_power_law(20, 0.1, 0.3),
            "meangam": sample_power_law(39, 0.03, 0.12, 0.04),
            "meangbt": sample_power_law(100, -0.1, 0, 0.05),
            "meangbz": sample_power_law(103, -0.08, 0.03, 0.05),
            "meangbh": sample_power_law(51, -0.03, 0.1, 0.05),
            "meanjzd": sample_zero_mean(0.3),
            "meanjzh": sample_zero_mean(0.006),
            "meanalp": sample_zero_mean(0.015),
        }
    ).sort_values(["observed_at", "harpnum"], ignore_index=True)
