import numpy as np
import pytest

from loadveil.attacks.learners.convolution import ConvolutionalNetwork


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(40, 3)), rng.normal(size=40)
    target[5] = np.nan
    model = ConvolutionalNetwork(dilations=(1, 4), width=4).initialise_model(features, 0.0, rng)
    model.weights[:] = [weight.astype(float) for weight in model.weights]

    def compute_loss():
        return np.nansum(np.square(model.predict(features) - target)) / (2 * len(target))

    gradients = model.compute_gradients(features, target)
    for weight, gradient in zip(model.weights, gradients, strict=True):
        direction, before = rng.normal(size=weight.shape), compute_loss()
        weight += 1e-4 * direction
        expected = (compute_loss() - before) / 1e-4
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=0.02, abs=1e-3)


def test_network_learns_from_distant_rows_despite_gaps_and_constant_column():
    signal = np.random.default_rng(1).normal(size=6000)
    features = np.column_stack([signal, np.full(6000, 7.0), np.full(6000, np.nan)])
    target = np.abs(np.roll(signal, 5)) + np.roll(signal, -4)
    model = ConvolutionalNetwork(dilations=(1, 4), rate=0.01).fit(
        features[:5000], target[:5000], 30
    )
    assert np.square(model.predict(features) - target)[5000:].mean() < 0.1 * target.var()
