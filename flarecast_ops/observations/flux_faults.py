"""Finding faults in one satellite's X-ray readings, from the shape of its own series.

In each function, `minutes` holds ascending Unix times in minutes, `fluxes` the long-channel flux at
those times, and `short_fluxes` the short channel's, or NaN. Hardness is the ratio of the short channel
to the long one. The limits come from GOES-16 in 2017-2022; docs/flux.md lists them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flarecast_ops.core.arrays import BoolArray, FloatArray
from flarecast_ops.core.solar import CLASS_FLUX
from flarecast_ops.observations.flare_detection import BLACKOUT_RISE_FACTOR, NOAA_RISE_FACTOR

Minutes = NDArray[np.int64]

#: The sensor's floor, with a margin for rounding. A reading at or below it is dark.
DARK_FLUX = 1.01e-9
#: Two readings are adjacent if they are at most this far apart, as in a 5-minute series.
MAX_STEP_MINUTES = 5

_MIN_STUCK_READINGS = 3
#: A value with at most this many significant digits can repeat by rounding alone.
_MAX_ROUNDED_DIGITS = 5

#: The flux is rising if it grew by this factor since the previous reading.
RISING_FACTOR = 1.1
#: A rise is gradual, as a flare's is, if it has this many consecutive rising steps.
_GRADUAL_STEP_COUNT = 3
#: A spike exceeds both neighbors by one of these factors: the second applies during a rise.
_SPIKE_FACTOR, _RISING_SPIKE_FACTOR = 1.4, 2.2
#: A larger step needs confirmation. During a rise, the limit is relative to the previous step.
_JUMP_FACTOR, _RISING_JUMP_FACTOR = 2.0, 2.5
#: A flat pulse with steps of this factor, and at most this long, is a glitch as soon as it ends.
_PLATEAU_FACTOR, _MAX_PLATEAU_MINUTES = 3.0, 3
_MAX_GLITCH_MINUTES = 6 * 60
#: Real flares up to this height can have square edges, so a glitch must also have a flat top.
_MAX_BRIEF_FLARE_FACTOR = 5.0
#: Real flux has at least 1.4 times this hardness, by flux. Lower flux is not checked.
_MIN_HARDNESS_BY_FLUX = {3e-6: 0.015, 1e-5: 0.027, 5e-5: 0.06}

#: The Sun's flux does not fall to this fraction in a minute.
MAX_FALL_RATIO = 0.45
#: Nor, from a steady level or a slow decay, does its step fall to this fraction of the previous step.
_MAX_FALL_ACCELERATION, _MAX_DECAY_RANGE = 0.8, 1.4
#: Nor does its step fall to this ratio within three minutes of a steady level.
_MAX_STEADY_FALL_RATIO, _MAX_STEADY_RANGE = 0.75, 1.15
#: Nor does it fall to this fraction of the lowest flux of the last two hours.
_MIN_FLOOR_RATIO = 0.7
_FLOOR_READINGS = 120
#: Below this flux, noise and the electron background have such steps.
_MIN_DIMMING_FLUX = 5e-8
#: The atmosphere attenuates the readings for up to this long on each side of an eclipse.
_EDGE_MINUTES = 5
#: A dip that lasts longer is real. The first limit applies if it is far below the floor.
_MAX_ECLIPSE_MINUTES, _MAX_SHALLOW_DIP_MINUTES = 90, 30
_RECOVERED_RATIO = 0.85
#: The atmosphere absorbs the long channel most, so a dip hardens where a real decay softens. These
#: are the change in hardness, and in the flux relative to its trend, over this many readings.
_HARDENING_FACTOR, _HARDENING_FALL_RATIO, _HARDENING_READINGS = 1.04, 0.9, 3
_MAX_INGRESS_STEP = 0.95
#: The trend before a shallow dip is that of this many steps, of which none may exceed this.
_TREND_STEP_COUNT, _MAX_TREND_STEP = 6, 1.02
#: A shallow dip falls to this fraction of its trend, within one of these numbers of minutes.
_SHALLOW_DIP_RATIO, _SHALLOW_INGRESS_MINUTES = 0.87, (2, 4, 8)
#: A deeper fall, or one in which the hardness falls to this fraction, is a decay.
_MIN_SHALLOW_DIP_RATIO, _COOLING_RATIO = 0.3, 0.7
#: A recovery exceeds neither the trend nor the earlier hardness by this factor. A new flare does.
_MAX_RECOVERY_FACTOR = 1.08


class Dimming(NamedTuple):
    #: The readings in a dip that is, or may prove to be, an eclipse.
    is_suspected: BoolArray
    #: Those in a dip that no other satellite can prove real.
    is_certain: BoolArray


def find_repeats(minutes: Minutes, fluxes: FloatArray) -> BoolArray:
    """Flag the readings that equal the previous one exactly."""
    return compute_steps(minutes, fluxes) == 1


def find_stuck_readings(minutes: Minutes, fluxes: FloatArray) -> BoolArray:
    """Flag the repeats of a full-precision value, which noise would have changed."""
    is_repeat = find_repeats(minutes, fluxes)
    run_ids = np.cumsum(~is_repeat)
    is_stuck = is_repeat & (np.bincount(run_ids)[run_ids] >= _MIN_STUCK_READINGS)
    values = fluxes[is_stuck]
    digits = values / 10 ** (np.floor(np.log10(values)) + 1 - _MAX_ROUNDED_DIGITS)
    is_stuck[is_stuck] = np.abs(digits.round() / digits - 1) > np.finfo(np.float32).eps
    return is_stuck


def find_spikes(minutes: Minutes, fluxes: FloatArray) -> BoolArray:
    """Flag the single readings that stand above both neighbors, unlike a flare's peak."""
    steps = compute_steps(minutes, fluxes)
    falls = 1 / shift_values(steps, -1)
    was_rising = shift_values(steps, 1) >= RISING_FACTOR
    factors = np.where(was_rising, _RISING_SPIKE_FACTOR, _SPIKE_FACTOR)
    # After a spike the flux is nearer, in its logarithm, to where it was than to the spike.
    is_spike = (steps > factors) & (falls > factors) & (falls**2 > steps)
    resumes_rising = (shift_values(steps, -2) >= RISING_FACTOR) & (steps > falls)
    return is_spike | ((steps > factors) & (falls > RISING_FACTOR) & was_rising & resumes_rising)


def find_pulses(minutes: Minutes, fluxes: FloatArray) -> BoolArray:
    """Flag the runs that start with a sudden step up, and end with one back to the same level."""
    steps = compute_steps(minutes, fluxes)
    is_pulse = np.zeros(len(fluxes), bool)
    fall_indices = np.flatnonzero(steps < 1 / _SPIKE_FACTOR)
    is_step_up = steps > _SPIKE_FACTOR
    for start in np.flatnonzero(is_step_up & ~np.r_[False, is_step_up][:-1]).tolist():
        position = int(fall_indices.searchsorted(start))
        # The rise out of a dip, and the fall into the next one, are not a pulse.
        previous_fall = fall_indices[position - 1] if position else None
        is_after_dip = (
            previous_fall is not None
            and not is_pulse[previous_fall - 1]
            and minutes[start] - minutes[previous_fall] <= _MAX_SHALLOW_DIP_MINUTES
        )
        # An edge in the middle of a minute is two steps.
        for stop in fall_indices[position : position + 2].tolist():
            duration = minutes[stop] - minutes[start]
            base, run = fluxes[start - 1], fluxes[start:stop]
            if duration > _MAX_GLITCH_MINUTES:
                break
            if (duration <= _MAX_PLATEAU_MINUTES and _is_plateau(base, run, fluxes[stop])) or (
                not is_after_dip and _is_square_pulse(base, run, fluxes[stop : stop + 3])
            ):
                is_pulse[start:stop] = True
    return is_pulse


def _is_plateau(base: float, run: FloatArray, next_flux: float) -> bool:
    return bool(
        min(run[0] / base, run[-1] / next_flux) > _PLATEAU_FACTOR > run.max() / run.min()
        and 1 / _JUMP_FACTOR < next_flux / base < _JUMP_FACTOR
    )


def _is_square_pulse(base: float, run: FloatArray, next_fluxes: FloatArray) -> bool:
    """Check that one step makes most of each edge, and that the flux then stays near `base`."""
    height = run.max() / base
    tolerance = min(height**0.25, _JUMP_FACTOR)
    if len(run) < 2 or len(next_fluxes) < 2 or run.min() < tolerance * base:
        return False
    if height < _MAX_BRIEF_FLARE_FACTOR and run.max() > _MAX_STEADY_RANGE * run.min():
        return False
    rise, fall = (
        max(run[0] / base, run[1] / run[0]),
        max(run[-2] / run[-1], run[-1] / next_fluxes[0]),
    )
    return bool(
        min(rise, fall) ** 2 > height
        and run.max()
        < _PLATEAU_FACTOR * run[-2:].max()  # or it is a decay that an eclipse cuts off
        and base / tolerance**2 < next_fluxes.min()
        and next_fluxes.max() < tolerance * base
        and next_fluxes.max() < min(tolerance, _SPIKE_FACTOR) * next_fluxes.min()
    )


def find_soft_jumps(minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray) -> BoolArray:
    """Flag the jumps that a working short channel does not share, for as long as they last."""
    limit_fluxes, limits = zip(*_MIN_HARDNESS_BY_FLUX.items(), strict=True)
    hardness = short_fluxes / fluxes
    is_soft = hardness < np.interp(fluxes, limit_fluxes, limits, left=0)
    is_start = (
        is_soft
        & (fluxes > _JUMP_FACTOR * shift_values(fluxes, 1))
        & (hardness * _JUMP_FACTOR < shift_values(hardness, 1))
        & (short_fluxes > DARK_FLUX)
        & ~find_repeats(minutes, short_fluxes)
    )
    is_glitch = np.zeros(len(fluxes), bool)
    for start in np.flatnonzero(is_start).tolist():
        run = slice(start, start + count_leading(is_soft[start : start + _MAX_GLITCH_MINUTES]))
        # A gradual rise is a flare, seen while the short channel is faulty.
        is_glitch[run] |= not has_gradual_rise(fluxes[run])
    return is_glitch


def has_gradual_rise(fluxes: FloatArray) -> bool:
    is_rising = np.r_[False, fluxes[1:] >= RISING_FACTOR * fluxes[:-1]]
    return bool(np.convolve(is_rising, np.ones(_GRADUAL_STEP_COUNT)).max() == _GRADUAL_STEP_COUNT)


def find_unconfirmed_jumps(minutes: Minutes, fluxes: FloatArray) -> BoolArray:
    """Flag the sudden rises, also across a gap, that the next reading has not confirmed."""
    steps = compute_steps(minutes, fluxes)
    previous_steps = shift_values(steps, 1)
    was_rising = (previous_steps >= RISING_FACTOR) & ~np.isnan(steps)
    limits = np.where(was_rising, _RISING_JUMP_FACTOR * previous_steps, _JUMP_FACTOR)
    is_confirmed = shift_values(steps, -1) >= 1 / _JUMP_FACTOR
    is_jump = fluxes > limits * shift_values(fluxes, 1)
    # The first reading has no predecessor, so only its successor can refute it.
    is_jump[:1] = shift_values(steps, -1)[:1] < 1 / _PLATEAU_FACTOR
    return is_jump & ~is_confirmed


def find_dimming(minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray) -> Dimming:
    """Flag total and grazing eclipses with their edges. `fluxes` includes the dark readings.

    A dip starts with a fall that the Sun does not produce. It is suspected until the flux recovers,
    or until it has lasted too long for an eclipse.
    """
    is_dark = fluxes <= DARK_FLUX
    dimming = Dimming(np.zeros_like(is_dark), np.zeros_like(is_dark))
    steps = compute_steps(minutes, np.maximum(fluxes, DARK_FLUX))
    is_onset = _find_dip_onsets(minutes, fluxes, steps)
    is_onset |= _find_hardening_falls(minutes, np.maximum(fluxes, DARK_FLUX), short_fluxes)

    next_index = 0
    for onset in np.flatnonzero(is_onset).tolist():
        if onset < next_index:
            continue
        start = max(_find_dip_start(steps, onset), next_index, 1)
        # The floor omits earlier dips, whose readings are far below the Sun's.
        earlier = slice(max(start - _FLOOR_READINGS, 0), start)
        is_lit = ~(dimming.is_suspected[earlier] | is_dark[earlier])
        floor = fluxes[earlier][is_lit].min(initial=fluxes[start - 1])
        next_index = _mark_dip(dimming, minutes, fluxes, steps, slice(start, onset), floor)
    # The rise from darkness of an eclipse whose start is missing, or that lasted too long.
    for first in (np.flatnonzero(is_dark[:-1] & ~is_dark[1:]) + 1).tolist():
        if not dimming.is_suspected[first - 1]:
            is_rising = steps[first + 1 : first + 1 + _EDGE_MINUTES] >= RISING_FACTOR
            dimming.is_suspected[first : first + count_leading(is_rising)] = True
    return Dimming(dimming.is_suspected | is_dark, dimming.is_certain | is_dark)


def _find_dip_onsets(minutes: Minutes, fluxes: FloatArray, steps: FloatArray) -> BoolArray:
    """Flag the readings that follow a fall that the Sun does not produce."""
    is_dark = fluxes <= DARK_FLUX
    previous = pd.Series(np.where(is_dark, np.nan, fluxes)).shift()
    floors = previous.rolling(_FLOOR_READINGS, min_periods=30).min().shift(2).to_numpy()
    recent_minima = previous.rolling(4).min()
    # The range of the last four readings, or NaN just after a rise.
    ranges = previous.rolling(4).max() / recent_minima
    ranges = ranges.where(previous <= RISING_FACTOR * recent_minima).to_numpy()
    previous_steps = shift_values(steps, 1)
    is_sudden = (ranges <= _MAX_DECAY_RANGE) & (
        steps < _MAX_FALL_ACCELERATION * np.fmin(previous_steps, 1)
    )
    was_steady = np.fmin(shift_values(ranges, 1), shift_values(ranges, 2)) <= _MAX_STEADY_RANGE
    is_steepening = was_steady & (steps < _MAX_STEADY_FALL_RATIO) & (steps < previous_steps)
    is_steepening &= (previous_steps < 1) & (shift_values(steps, 2) < RISING_FACTOR)
    is_too_steep = steps ** (1 / np.diff(minutes, prepend=0)) < MAX_FALL_RATIO
    is_too_low = is_dark | (fluxes < _MIN_FLOOR_RATIO * floors)
    is_fall = is_sudden | is_steepening | is_too_steep | is_too_low
    return is_fall & (previous.to_numpy() > _MIN_DIMMING_FLUX)


def _find_hardening_falls(
    minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray
) -> BoolArray:
    """Flag the readings at which both channels fall, and the long one faster than it did, and most."""
    count = _HARDENING_READINGS
    steps, falls = compute_steps(minutes, fluxes), fluxes / shift_values(fluxes, count)
    short_falls = short_fluxes / shift_values(short_fluxes.clip(DARK_FLUX), count)
    return (
        (fluxes >= min(_MIN_HARDNESS_BY_FLUX))
        & (minutes - shift_values(minutes.astype(float), count) == count)
        & (falls < _HARDENING_FALL_RATIO * np.fmin(shift_values(falls, count), 1))
        # The next flare's heating also hardens a decay, but slows it.
        & (steps < np.fmin(_MAX_TREND_STEP * shift_values(steps, 1), _MAX_INGRESS_STEP))
        & (short_falls > _HARDENING_FACTOR * falls)
        & (short_falls < 1 / _HARDENING_FACTOR)
    )


def find_shallow_dips(minutes: Minutes, fluxes: FloatArray, short_fluxes: FloatArray) -> BoolArray:
    """Flag the dips below a steady trend, once they begin to recover.

    Their fall is one that the Sun also produces, so only their return to the trend identifies them.
    """
    steps = compute_steps(minutes, fluxes)
    recent_steps = pd.Series(steps).rolling(_TREND_STEP_COUNT)
    is_steady = (recent_steps.max().to_numpy() < _MAX_TREND_STEP) & (fluxes >= CLASS_FLUX["C"])
    indices = np.flatnonzero(is_steady)
    steepest_steps = recent_steps.min().to_numpy()[indices].clip(max=1)
    is_falling = np.zeros(len(indices), bool)
    for count in _SHALLOW_INGRESS_MINUTES:
        ends = np.minimum(indices + count, len(fluxes) - 1)
        is_falling |= (minutes[ends] - minutes[indices] == count) & (
            fluxes[ends] < _SHALLOW_DIP_RATIO * fluxes[indices] * steepest_steps**count
        )
    is_dip = np.zeros(len(fluxes), bool)
    hardness = short_fluxes / fluxes
    for index in indices[is_falling].tolist():
        if not is_dip[index]:
            trend = (fluxes[index] / fluxes[index - _TREND_STEP_COUNT]) ** (1 / _TREND_STEP_COUNT)
            length = count_leading(steps[index + 1 : index + _MAX_ECLIPSE_MINUTES // 2] > 0)
            window = slice(index, index + 1 + length)
            is_dip[window] |= _find_recovering_dip(
                fluxes[window],
                hardness[window],
                min(trend, 1),
                is_newest=window.stop == len(fluxes),
            )
    return is_dip


def _find_recovering_dip(
    fluxes: FloatArray, hardness: FloatArray, trend_step: float, *, is_newest: bool
) -> BoolArray:
    """Flag the dip that follows the first reading, unless it has no rise or a flare's."""
    offsets = np.arange(len(fluxes))
    is_dip = np.zeros(len(fluxes), bool)
    rise_index = count_leading(fluxes < RISING_FACTOR * np.minimum.accumulate(fluxes))
    if rise_index == len(fluxes):
        return is_dip
    stop = rise_index + 1 + count_leading(fluxes[rise_index + 1 :] > fluxes[rise_index:-1])
    ratios = fluxes / (fluxes[0] * trend_step**offsets)
    rise = slice(rise_index, stop)
    # A decay slows down, so the limit follows half of the trend's rate.
    is_flare = (ratios * trend_step ** (offsets / 2))[rise] > _MAX_RECOVERY_FACTOR
    is_flare |= hardness[rise] > _MAX_RECOVERY_FACTOR * hardness[:rise_index].min()
    is_rising = is_newest and stop == len(fluxes)
    trough = fluxes[:rise_index].argmin()
    is_shallow = _MIN_SHALLOW_DIP_RATIO < ratios[trough] < _SHALLOW_DIP_RATIO
    has_cooled = hardness[trough] < _COOLING_RATIO * hardness[0]
    has_returned = is_rising or ratios[stop - 1] > _SHALLOW_DIP_RATIO
    # A smaller return starts no event, so its readings are kept in case they are real.
    last_flux = fluxes[stop - 1]
    min_rise = BLACKOUT_RISE_FACTOR if last_flux >= CLASS_FLUX["M"] else NOAA_RISE_FACTOR
    has_returned &= last_flux > _MAX_INGRESS_STEP * min_rise * fluxes[trough]
    if is_shallow and has_returned and not (has_cooled or is_flare.any()):
        is_dip[count_leading(ratios > _MAX_INGRESS_STEP) : stop if is_rising else stop - 1] = True
    return is_dip


def _find_dip_start(steps: FloatArray, onset: int) -> int:
    """Return the first of the readings up to `onset` that fall faster than the earlier trend."""
    first = max(onset - _EDGE_MINUTES, 0)
    max_step = _MAX_INGRESS_STEP * np.fmin(steps[first], 1)
    start = onset
    while start - 1 > first and steps[start - 1] < max_step:
        start -= 1
    return start


def _mark_dip(
    dimming: Dimming,
    minutes: Minutes,
    fluxes: FloatArray,
    steps: FloatArray,
    ingress: slice,
    floor: float,
) -> int:
    """Flag the dip that begins with `ingress`, and return the index at which to resume."""
    start, onset = ingress.start, ingress.stop
    limit = int(np.searchsorted(minutes, minutes[onset] + _MAX_ECLIPSE_MINUTES))
    dip, dip_steps = fluxes[onset:limit], steps[onset:limit]
    lowest = np.minimum.accumulate(dip)
    is_deep = lowest < floor / 2
    # A flare may decay during the eclipse, so the flux has also recovered when its rise ends.
    has_stopped_rising = (dip > 1.5 * lowest) & (dip_steps < RISING_FACTOR) & (dip > floor / 3)
    is_recovered = (dip >= _RECOVERED_RATIO * fluxes[start - 1]) | has_stopped_rising
    is_recovered[:-1] &= ~(dip_steps[1:] >= RISING_FACTOR) | (dip[:-1] >= fluxes[start - 1])
    is_recovered[0] = False
    is_too_long = ~is_deep & (minutes[onset:limit] - minutes[onset] > _MAX_SHALLOW_DIP_MINUTES)
    length = int(np.argmax(np.append(is_recovered | is_too_long, True)))
    has_dark_reading = lowest[length - 1] <= DARK_FLUX
    has_recovered = length < len(dip) and is_recovered[length]
    if has_recovered or onset + length == len(fluxes):
        dimming.is_suspected[start : onset + length] = True
        if has_dark_reading or (has_recovered and is_deep[length - 1]):
            dimming.is_certain[start : onset + length] = True
        return onset + length
    # The flux did not recover, so only a fall that ends in darkness or in a gap is an eclipse.
    edge = slice(onset, onset + _EDGE_MINUTES + 1)
    is_cut_off = (fluxes[edge] <= DARK_FLUX) | np.isnan(steps[edge])
    dimming.is_suspected[start : onset + int(np.argmax(is_cut_off))] = is_cut_off.any()
    return onset + int(np.argmax(is_cut_off)) + 1


def compute_steps(minutes: Minutes, fluxes: FloatArray) -> FloatArray:
    """Return each flux divided by the previous one, or NaN if that is not adjacent."""
    is_adjacent = np.diff(minutes, prepend=0) <= MAX_STEP_MINUTES
    return np.where(is_adjacent, fluxes / shift_values(fluxes, 1), np.nan)


def count_leading(flags: BoolArray) -> int:
    """Return the number of true values before the first false one."""
    return int(np.argmin(np.append(flags, False)))


def shift_values(values: FloatArray, count: int) -> FloatArray:
    return pd.Series(values, copy=False).shift(count).to_numpy()
