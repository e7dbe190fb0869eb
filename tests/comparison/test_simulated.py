"""How often `compare` stops a run, in worlds where the truth is known."""

import policy_simulations as simulations
import pytest


@pytest.mark.parametrize(("photos", "tasks"), [(12, 1), (12, 3), (30, 1), (218, 1)])
def test_it_passes_runs_that_are_no_worse_and_stops_those_that_fell_ten_points(photos, tasks):
    assert simulations.alarms(photos, tasks, 0.02, 0, trials=200)[1] <= 0.05
    assert simulations.alarms(photos, tasks, 0.02, 0.1, trials=200)[1] >= 0.9


@pytest.mark.parametrize(("photos", "tasks"), [(15, 1), (60, 3)])
def test_noisy_runs_that_are_no_worse_seldom_fail_even_without_a_tolerance(photos, tasks):
    assert simulations.alarms(photos, tasks, 0.3, 0, tolerance=0, trials=300)[0] <= 0.05


def test_with_enough_photos_five_points_are_a_regression():
    assert simulations.alarms(218, 1, 0.02, 0.05, trials=30)[0] > 0.9
