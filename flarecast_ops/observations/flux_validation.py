"""Deriving one valid X-ray series from the readings of any number of satellites.

Validation is a pure function of the readings, so it is the same live and offline. An eclipse or a
stuck sensor lowers one satellite's reading, and a glitch raises it. `flux_faults` finds them in each
series alone, and this module compares the satellites.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from flarecast_ops.core.arrays import BoolArray, FloatArray
from flarecast_ops.core.batch import XRAY_CHANNELS
from flarecast_ops.core.time import to_epoch_seconds
from flarecast_ops.observations import flux_faults as faults
from flarecast_ops.observations.flux_faults import Minutes, compute_steps, shift_values

SERIES_COLUMNS = ["observed_at", "satellite", "flux", "observed_flux", "short_observed_flux"]

#: Two satellites agree if their readings are within this factor, after removing their offset.
_AGREEMENT_FACTOR = 1.25
#: Another satellite replaces the preferred one if it reads higher by this factor.
_SELECTION_FACTOR = 1.03
#: The offset is the median ratio over this many common minutes, and is limited to this factor.
_OFFSET_READINGS, _MAX_OFFSET_FACTOR = 180, 1.5
#: A step is sudden if it exceeds the previous one by this factor.
_SUDDEN_STEP_FACTOR = 1.3
#: A satellite is not being dimmed if its step is at least this fraction of the earlier trend.
_MIN_UNDIMMED_STEP = 0.95
_MIN_SMOOTH_STEP, _MAX_SMOOTH_STEP = 0.75, 2.0
#: A longer excess over a working satellite is not a glitch, however it ends.
_MAX_GLITCH_MINUTES = 30
#: No dip of a working satellite hides a step of this factor.
_ABRUPT_STEP_FACTOR = 3.0
#: Values within this factor are constant, as a working sensor's never are.
_MIN_NOISE_FACTOR = 1 + 1e-4
#: A flare's rise increases the hardness by at least this factor.
_HEATING_FACTOR = 1.2


def select_valid_flux(readings: pd.DataFrame) -> pd.DataFrame:
    """Return the validated series: one valid reading for each minute that has one.

    Args:
        readings: As for `validate_readings`.

    Returns:
        SERIES_COLUMNS and `scale`, sorted by time. `flux` falls back to `observed_flux`.
    """
    return extract_series(validate_readings(readings))


def extract_series(validated: pd.DataFrame) -> pd.DataFrame:
    """Return the selected rows of a result of `validate_readings`, as `select_valid_flux` does."""
    series = validated[validated["selected"]].reindex(columns=[*SERIES_COLUMNS, "scale"])
    series["flux"] = series["flux"].fillna(series["observed_flux"])
    series = series.astype(dict.fromkeys(SERIES_COLUMNS[2:], float))
    return series.sort_values("observed_at", ignore_index=True, kind="stable")


def validate_readings(readings: pd.DataFrame) -> pd.DataFrame:
    """Return `readings` with the columns `valid`, `selected` and `scale`.

    A minute's selected reading is the primary satellite's, unless that is invalid or is dimmer than
    another's. Multiplying by `scale` removes the offset between the satellites.

    Args:
        readings: One row for each `observed_at` (a whole minute) and `satellite`, in any order, with
            `flux`, `observed_flux` or both. `secondary` and the short channel are optional.
    """
    if readings.empty:
        return readings.assign(valid=False, selected=False, scale=1.0)
    channels = readings.reindex(columns=XRAY_CHANNELS).astype(float)
    minutes, columns = np.unique(
        to_epoch_seconds(readings["observed_at"]) // 60, return_inverse=True
    )
    rows, satellites = pd.factorize(readings["satellite"], sort=True)
    # In these matrices, a row is a satellite and a column is a minute.
    fluxes, short_fluxes = np.full((2, len(satellites), len(minutes)), np.nan)
    short_fluxes[rows, columns] = channels["short_flux"].fillna(channels["short_observed_flux"])
    fluxes[rows, columns] = channels["flux"].fillna(channels["observed_flux"])
    ranks = np.zeros(fluxes.shape, np.int8)
    ranks[satellites == ""] = 2
    if "secondary" in readings:
        ranks[rows, columns] += readings["secondary"].to_numpy(bool)

    if len(satellites) == 1:
        is_valid = is_selected = _validate_each(minutes, fluxes, short_fluxes)[0]
        scales = np.ones_like(fluxes)
    else:
        is_valid, scales = _validate_together(minutes, fluxes, short_fluxes)
        is_selected = _select_satellites(np.where(is_valid, fluxes, np.nan), scales, ranks)
    return readings.assign(
        valid=is_valid[rows, columns],
        selected=is_selected[rows, columns],
        scale=scales[rows, columns],
    )


def _validate_alone(
    minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray
) -> tuple[BoolArray, BoolArray]:
    """Return which of one satellite's readings are valid, and which another one could confirm."""
    is_lit = fluxes > faults.DARK_FLUX
    is_live = is_lit & ~_apply_to_subset(faults.find_stuck_readings, is_lit, minutes, fluxes)
    is_valid = is_live & ~_apply_to_subset(faults.find_spikes, is_live, minutes, fluxes)
    is_valid &= ~_apply_to_subset(faults.find_soft_jumps, is_valid, minutes, fluxes, short_fluxes)
    is_valid &= ~_apply_to_subset(faults.find_pulses, is_valid, minutes, fluxes)
    # A spike next to a gap must not become the level from which a dip falls.
    is_valid &= ~_apply_to_subset(faults.find_unconfirmed_jumps, is_valid, minutes, fluxes)

    indices = np.flatnonzero(is_valid | (fluxes <= faults.DARK_FLUX))
    dimming = faults.find_dimming(minutes[indices], fluxes[indices], short_fluxes[indices])
    is_valid[indices[dimming.is_suspected]] = False
    is_live[indices[dimming.is_certain]] = False
    is_valid &= ~_apply_to_subset(faults.find_shallow_dips, is_valid, minutes, fluxes, short_fluxes)
    return is_valid, is_live


def _validate_together(
    minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray
) -> tuple[BoolArray, FloatArray]:
    """Return the validity and the scale of each reading of two or more satellites."""
    is_valid, is_confirmable = _validate_each(minutes, fluxes, short_fluxes)
    scales = _estimate_scales(np.where(is_valid, fluxes, np.nan))
    others = _get_highest_other(np.where(is_valid, fluxes * scales, np.nan))
    is_refuted = np.array(
        [
            _find_refuted_readings(minutes, *series)
            for series in zip(fluxes * scales, fluxes, others, strict=True)
        ]
    )
    is_other_working = _get_highest_other(_find_working_sensors(fluxes, is_valid).astype(float)) > 0
    for row, row_fluxes in enumerate(fluxes):
        is_refuted[row] |= _apply_to_subset(
            _find_unshared_rises,
            row_fluxes > faults.DARK_FLUX,
            minutes,
            row_fluxes * scales[row],
            short_fluxes[row],
            others[row],
            is_other_working[row],
        )
    if is_refuted.any():
        fluxes = np.where(is_refuted, np.nan, fluxes)
        is_valid, is_confirmable = _validate_each(minutes, fluxes, short_fluxes)

    scaled = fluxes * scales
    steps = np.array([compute_steps(minutes, row.clip(faults.DARK_FLUX)) for row in fluxes])
    is_confirmed = (is_confirmable & _has_agreement(scaled, is_confirmable)) | (
        (steps != 1) & _has_agreement(scaled, is_valid)
    )
    is_valid |= _extend_while_smooth(is_confirmed & ~is_valid, steps)
    is_dimmer = scaled * _AGREEMENT_FACTOR < _get_highest_other(np.where(is_valid, scaled, np.nan))
    return is_valid & ~is_dimmer, scales


def _has_agreement(scaled: FloatArray, is_reference: BoolArray) -> BoolArray:
    """Return where a reading agrees with the highest of the others that `is_reference` selects."""
    ratios = scaled / _get_highest_other(np.where(is_reference, scaled, np.nan))
    return (ratios < _AGREEMENT_FACTOR) & (ratios > 1 / _AGREEMENT_FACTOR)


def _extend_while_smooth(is_confirmed: BoolArray, steps: FloatArray) -> BoolArray:
    """Extend each confirmed reading over its smooth continuation: its suspected dip was real."""
    is_smooth = (steps > _MIN_SMOOTH_STEP) & (steps < _MAX_SMOOTH_STEP) & (steps != 1)
    indices = np.arange(steps.shape[1])
    last_confirmed = np.maximum.accumulate(np.where(is_confirmed, indices, -1), axis=1)
    return last_confirmed >= np.maximum.accumulate(np.where(is_smooth, 0, indices), axis=1)


def _validate_each(
    minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray
) -> tuple[BoolArray, BoolArray]:
    results = (_validate_alone(minutes, *rows) for rows in zip(fluxes, short_fluxes, strict=True))
    is_valid, is_confirmable = zip(*results, strict=True)
    return np.array(is_valid), np.array(is_confirmable)


def _estimate_scales(valid_fluxes: FloatArray) -> FloatArray:
    """Return the factors that bring each satellite to the level of the one with most readings."""
    reference = valid_fluxes[np.isfinite(valid_fluxes).sum(axis=1).argmax()]
    scales = []
    for ratios in reference / valid_fluxes:
        is_plausible = (ratios < _MAX_OFFSET_FACTOR) & (ratios > 1 / _MAX_OFFSET_FACTOR)
        medians = pd.Series(ratios)[is_plausible].rolling(_OFFSET_READINGS, min_periods=10).median()
        scales.append(medians.reindex(range(len(ratios))).ffill().fillna(1))
    return np.array(scales)


def _find_refuted_readings(
    minutes: Minutes, scaled: FloatArray, fluxes: FloatArray, others: FloatArray
) -> BoolArray:
    """Flag one satellite's repeats and glitches that the valid readings in `others` contradict."""
    is_refuted = np.zeros(len(minutes), bool)
    indices = np.flatnonzero(fluxes > faults.DARK_FLUX)
    minutes = minutes[indices]
    scaled, fluxes, others = (row[indices] for row in (scaled, fluxes, others))

    is_repeat = faults.find_repeats(minutes, fluxes)
    others_by_run = pd.Series(others).groupby(np.cumsum(~is_repeat))
    change_ratios = others_by_run.cummax() / others_by_run.cummin()
    is_stuck = is_repeat & (change_ratios > _MIN_NOISE_FACTOR).to_numpy()

    # One minute above the other satellite, reached by a step that the earlier trend does not explain.
    is_higher = scaled > _AGREEMENT_FACTOR * others
    steps = compute_steps(minutes, fluxes)
    is_sudden = steps > _SUDDEN_STEP_FACTOR * np.fmax(shift_values(steps, 1), 1)
    is_next_equal = shift_values(scaled / others, -1) < _AGREEMENT_FACTOR
    min_next_steps = np.where(is_next_equal, _AGREEMENT_FACTOR, 1 / _AGREEMENT_FACTOR)
    is_confirmed = shift_values(steps, -1) > min_next_steps
    was_higher = np.r_[False, is_higher][:-1]
    is_glitch = is_higher & ~was_higher & is_sudden & ~is_confirmed
    # A longer excess, which collapses to the other satellite's level faster than a flare decays.
    run_starts = np.flatnonzero(is_higher & ~was_higher)
    has_collapsed = (steps < faults.MAX_FALL_RATIO) & (scaled * _AGREEMENT_FACTOR > others)
    for stop in np.flatnonzero(was_higher & ~is_higher & has_collapsed):
        start = run_starts[run_starts.searchsorted(stop) - 1]
        is_glitch[start:stop] |= minutes[stop] - minutes[start] <= _MAX_GLITCH_MINUTES
    is_refuted[indices] = is_stuck | is_glitch
    return is_refuted


def _find_working_sensors(fluxes: FloatArray, is_valid: BoolArray) -> BoolArray:
    """Flag the valid readings that are not stuck, and that no fault follows within three minutes."""
    readings = pd.DataFrame(fluxes.T)
    recent = readings.rolling(faults.MAX_STEP_MINUTES, min_periods=2)
    is_changing = (recent.max() > _MIN_NOISE_FACTOR * recent.min()) & (readings.diff() != 0)
    is_faulty = readings.notna() & ~is_valid.T
    is_fault_ahead = is_faulty[::-1].rolling(4, min_periods=1).max()[::-1] > 0
    return is_valid & (is_changing & ~is_fault_ahead).to_numpy(bool).T


def _find_unshared_rises(
    minutes: Minutes,
    scaled: FloatArray,
    short_fluxes: FloatArray,
    others: FloatArray,
    is_other_working: BoolArray,
) -> BoolArray:
    """Flag each excess that began with a rise that a working satellite lacks, however long it is."""
    common = np.flatnonzero(np.isfinite(others))
    own, other, hardness = scaled[common], others[common], (short_fluxes / scaled)[common]
    steps, other_steps = compute_steps(minutes[common], own), compute_steps(minutes[common], other)
    previous_steps = shift_values(steps, 1)
    is_higher = own > _AGREEMENT_FACTOR * other
    is_sudden = steps > _SUDDEN_STEP_FACTOR * np.fmax(previous_steps, 1)
    is_other_steady = np.fmax(other_steps, shift_values(other_steps, 1)) < faults.RISING_FACTOR
    is_onset = (
        is_higher
        & ~np.r_[False, is_higher][:-1]
        & is_other_working[common]
        & (other_steps > _MIN_UNDIMMED_STEP * np.fmin(previous_steps, 1))
        & (is_sudden | (is_other_steady & (steps >= faults.RISING_FACTOR)))
    )
    is_glitch = np.zeros(len(minutes), bool)
    for start in np.flatnonzero(is_onset).tolist():
        stop = start + faults.count_leading(is_higher[start:])
        # A gradual rise that a second sensor shares is a flare, of which a fault hides the rest.
        is_shared = (other[start:stop] > _AGREEMENT_FACTOR * other[start - 1]) | (
            hardness[start:stop] > _HEATING_FACTOR * hardness[start - 1]
        )
        is_flare = is_shared.any() and faults.has_gradual_rise(own[start - 1 : stop])
        if not is_flare or steps[start] > _ABRUPT_STEP_FACTOR * other_steps[start]:
            run = slice(common[start], common[stop - 1] + 1)
            is_glitch[run] = pd.Series(others[run]).ffill(limit=faults.MAX_STEP_MINUTES).notna()
            if stop == len(common):  # the other satellite's newest minutes may not have arrived
                tail = slice(common[-1] + 1, common[-1] + 1 + faults.MAX_STEP_MINUTES)
                is_glitch[tail] = scaled[tail] > _AGREEMENT_FACTOR * other[-1]
    return is_glitch


def _select_satellites(
    valid_fluxes: FloatArray, scales: FloatArray, ranks: np.ndarray
) -> BoolArray:
    """Select in each minute the satellite of lowest rank that no other one clearly exceeds."""
    scaled = valid_fluxes * scales
    is_exceeded = (scaled * _SELECTION_FACTOR < _get_highest_other(scaled)) & (
        valid_fluxes < _get_highest_other(valid_fluxes)
    )
    is_valid = np.isfinite(valid_fluxes)
    best_rows = (ranks + 10 * is_exceeded + 100 * ~is_valid).argmin(axis=0)
    return is_valid & (np.arange(len(ranks))[:, np.newaxis] == best_rows)


def _get_highest_other(fluxes: FloatArray) -> FloatArray:
    """Return, for each satellite and minute, the highest flux of the other satellites, or NaN."""
    return np.array([np.fmax.reduce(np.delete(fluxes, row, 0)) for row in range(len(fluxes))])


def _apply_to_subset(
    find_faults: Callable[..., BoolArray], is_included: BoolArray, *series: np.ndarray
) -> BoolArray:
    is_fault = np.zeros_like(is_included)
    is_fault[is_included] = find_faults(*(values[is_included] for values in series))
    return is_fault
