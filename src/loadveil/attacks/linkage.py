"""The linkage attack: match weeks of data to the home that produced them.

The attacker holds each home's earlier weeks with its identity, and must identify the later ones.
Fingerprints are centred on the fleet's mean for that week, and compared in the metric of linear
discriminant analysis.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from loadveil.attacks.features.fingerprints import Fingerprint
from loadveil.grid import Floats, Ints, Mask
from loadveil.metrics.days import compute_row_quantiles

MIN_HOMES = 4
MIN_HOMES_TO_RETRAIN = 8
"""With fewer homes, the training set reveals too much about the held-out home."""
MIN_WEEKS = 4
_FOLDS = 8
_SHRINKAGE = 0.1  # of a covariance towards its diagonal
_RIDGE = 0.1
_PRIOR_HOMES = 3  # a week's mean is drawn towards the overall one by this many homes


class Weeks(NamedTuple):
    """Every home's weeks, home after home. ``age`` runs from 0 to 1 over a home's weeks."""

    home: Ints
    age: Floats
    raw: Floats
    protected: Floats

    def select_rows(self, mask: Mask) -> Weeks:
        return Weeks(self.home[mask], self.age[mask], self.raw[mask], self.protected[mask])


class MatchRates(NamedTuple):
    """Each home's share of single weeks matched correctly, and of all its weeks taken together."""

    one_week: Floats
    all_weeks: Floats


type LinkageAttack = Callable[[Weeks, Weeks], MatchRates]
"""Trains on the first set of weeks, and identifies the protected weeks of the second."""


def count_shared_weeks(raw: Fingerprint, protected: Fingerprint) -> int:
    return len(np.intersect1d(raw.week, protected.week))


def stack_weeks(raw: Sequence[Fingerprint], protected: Sequence[Fingerprint]) -> Weeks:
    """The weeks that each home has in both forms."""
    parts = []
    for home, (true, seen) in enumerate(zip(raw, protected, strict=True)):
        week, in_true, in_seen = np.intersect1d(true.week, seen.week, return_indices=True)
        age = (np.arange(len(week)) + 0.5) / len(week)
        features = true.features[in_true], seen.features[in_seen]
        parts.append((week, np.full(len(week), home), age, *features))
    week, homes, age, true_rows, seen_rows = map(np.concatenate, zip(*parts, strict=True))
    return Weeks(homes, age, _remove_season(true_rows, week), _remove_season(seen_rows, week))


def _remove_season(features: Floats, week: Ints) -> Floats:
    """Standardised, less the other homes' mean in the same week."""
    scaled = (features - features.mean(axis=0, dtype=np.float64)) / (features.std(axis=0) + 0.01)
    index = np.unique(week, return_inverse=True)[1]
    others = _sum_by_group(scaled, index)[index] - scaled
    return np.asarray(scaled - others / (np.bincount(index)[index, None] - 1 + _PRIOR_HOMES))


def _sum_by_group(features: Floats, group: Ints) -> Floats:
    return np.column_stack([np.bincount(group, column) for column in features.T])


def _average_by_group(features: Floats, group: Ints) -> Floats:
    return _sum_by_group(features, group) / np.bincount(group)[:, None]


def _compute_whitener(residuals: Floats) -> Floats:
    covariance = residuals.T @ residuals / len(residuals)
    regularised = (1 - _SHRINKAGE) * covariance + np.diag(_SHRINKAGE * np.diag(covariance) + 1e-3)
    return np.asarray(np.linalg.inv(np.linalg.cholesky(regularised)).T, dtype=np.float64)


def _score_matches(scores: Floats, home: int) -> Floats:
    """Return 1 for each row in which ``home`` scores highest, split equally between ties."""
    best = scores >= scores.max(axis=1, keepdims=True) - 1e-9
    return np.asarray(best[:, home] / best.sum(axis=1))


def _match_weeks(views: Sequence[tuple[Floats, Floats]], later: Weeks) -> MatchRates:
    """Identify each week by cosine similarity.

    A view holds every home's expected features and a whitening matrix. Home i uses view i modulo
    their number.
    """
    galleries = [expected @ whitener for expected, whitener in views]
    galleries = [item / (np.linalg.norm(item, axis=1, keepdims=True) + 1e-9) for item in galleries]
    hits = MatchRates(np.zeros(len(galleries[0])), np.zeros(len(galleries[0])))
    for home, weeks in enumerate(
        np.split(later.protected, np.flatnonzero(np.diff(later.home)) + 1)
    ):
        view_index = home % len(views)
        scores = weeks @ views[view_index][1] @ galleries[view_index].T
        hits.one_week[home] = _score_matches(scores, home).mean()
        hits.all_weeks[home] = _score_matches(scores.sum(axis=0, keepdims=True), home)[0]
    return hits


def link_unaware(earlier: Weeks, later: Weeks) -> MatchRates:
    """Treat the protected weeks as raw readings."""
    means = _average_by_group(earlier.raw, earlier.home)
    return _match_weeks([(means, _compute_whitener(earlier.raw - means[earlier.home]))], later)


def link_retrained(earlier: Weeks, later: Weeks) -> MatchRates:
    """Model the defence's effect on the features, then match.

    The model for a pair of homes is trained on neither home's protected weeks. Otherwise it would
    memorise their random draws, such as the household that a decoy generates.
    """
    means = _average_by_group(earlier.raw, earlier.home)
    fold, expected = earlier.home % _FOLDS, np.empty((_FOLDS, *means.shape))
    for one, other in combinations_with_replacement(range(_FOLDS), 2):
        defence = _fit_defence_model(earlier.select_rows((fold != one) & (fold != other)))
        expected[one, other::_FOLDS] = defence(means[other::_FOLDS])
        expected[other, one::_FOLDS] = defence(means[one::_FOLDS])
    views = [
        (item, _compute_whitener((earlier.protected - item[earlier.home])[fold != view_index]))
        for view_index, item in enumerate(expected)
    ]
    return _match_weeks(views, later)


def _fit_defence_model(weeks: Weeks) -> Callable[[Floats], Floats]:
    """Ridge regression from raw features to how the shown ones differ from their mean."""
    raw = weeks.raw - (middle := weeks.raw.mean(axis=0))
    penalty = _RIDGE * len(raw) * np.eye(raw.shape[1])
    weights = np.linalg.solve(raw.T @ raw + penalty, raw.T @ weeks.protected)
    return lambda features: (features - middle) @ weights


def link_as_insider(earlier: Weeks, later: Weeks) -> MatchRates:
    """Match against the earlier weeks of the protected data itself."""
    return link_unaware(earlier._replace(raw=earlier.protected), later)


def run_held_out(attacker: LinkageAttack, weeks: Weeks, until_age: float = 1.0) -> MatchRates:
    """Train ``attacker`` on the first half of the weeks before ``until_age``; test on the rest."""
    age = weeks.age / until_age
    return attacker(weeks.select_rows(age < 0.5), weeks.select_rows((age >= 0.5) & (age < 1)))


def link_by_bills(raw: Sequence[Fingerprint], protected: Sequence[Fingerprint]) -> Floats:
    """Return whether each home is identified from every home's true monthly energy.

    A defence may scale the energy, as battery losses do. The fleet's mean factor is removed, and a
    home's own factor has a low weight.
    """
    months = np.unique(np.concatenate([item.month for item in (*raw, *protected)]))
    bills = np.full((len(raw), len(months)), np.nan)
    for row, item in zip(bills, raw, strict=True):
        row[np.searchsorted(months, item.month)] = np.arcsinh(item.month_kwh)
    bills += np.arcsinh(np.concatenate([item.month_kwh for item in protected])).mean() - np.nanmean(
        bills
    )
    hits = np.zeros(len(raw))
    for home, item in enumerate(protected):
        residuals = bills[:, np.searchsorted(months, item.month)] - np.arcsinh(item.month_kwh)
        own = compute_row_quantiles(residuals, [0.5])
        # Sum logarithms, so that a few months distorted by gaps do not dominate.
        errors = np.column_stack([np.abs(residuals - own) + 0.003, np.abs(own) + 0.03])
        distance = np.log(np.nan_to_num(errors, nan=1.0)).sum(axis=1)
        hits[home] = _score_matches(-distance[None], home)[0]
    return hits
