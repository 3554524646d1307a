import numpy as np
import pytest

from loadveil.releases.gan import network
from loadveil.releases.gan.texture import Scale, estimate_meter_resolution_w

RNG = np.random.default_rng(0)


def test_matrix_products_are_convolutions():
    from jax import lax

    signal = RNG.normal(size=(3, 8, 5)).astype(np.float32)
    kernel = RNG.normal(size=(2, 5, 4)).astype(np.float32)
    layout = {"dimension_numbers": ("NWC", "WIO", "NWC"), "precision": "highest"}
    strided = lax.conv_general_dilated(signal, kernel, (2,), "VALID", **layout)
    transposed = lax.conv_transpose(signal, kernel[::-1], (1,), "VALID", **layout)[:, 1:-1]
    assert np.allclose(network._convolve_strided(signal, kernel), strided, atol=1e-5)
    assert np.allclose(network._convolve_transposed(signal, kernel), transposed, atol=1e-5)


def test_long_series_has_no_seams(monkeypatch):
    weights, _ = network.initialise_weights(2, RNG)
    span = RNG.integers(2, size=5000)
    plans, tick = np.eye(2, dtype=bool), np.arange(len(span))
    silence = np.zeros((1, len(span), network.LATENT), np.float32)
    complete, statistics = network.generate(weights, silence, plans[None, span], tick[None])
    monkeypatch.setattr(network, "sample_latent", lambda readings, rng: silence[0, :readings])
    chunked = network.generate_series({**weights, **statistics}, plans, span, tick, RNG)
    assert np.allclose(chunked[network.REACH :], complete[0], atol=1e-5)


@pytest.mark.parametrize("step_w", [1.0, 2.14, 10.0])
def test_meters_resolution_is_found_and_survives_scale(step_w):
    residual_w = (step_w * np.rint(RNG.normal(0, 1.5, 5000))).round(1)
    scale = Scale.from_residual(residual_w)
    assert scale.resolution_w == pytest.approx(step_w, abs=0.03)
    restored_w = scale.decode(scale.encode(residual_w, RNG))
    assert np.mean(np.abs(restored_w - residual_w) < 0.2) > 0.95


def test_continuous_readings_are_not_put_on_steps():
    assert estimate_meter_resolution_w(RNG.normal(0, 20, 5000)) < 0.5
    assert estimate_meter_resolution_w(np.zeros(100)) == 0
