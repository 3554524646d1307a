"""A residual network of dilated convolutions (Bai, Kolter and Koltun 2018), trained with Adam.

It is small enough that NumPy's matrix products train it in seconds, with no deep-learning library.
"""

from dataclasses import dataclass

import numpy as np

from loadveil.attacks.learners.trees import Features, Float32s
from loadveil.grid import Floats

_CLIP_DEVIATIONS = 5.0


@dataclass(frozen=True, eq=False)
class ConvolutionalModel:
    """``weights`` holds a matrix and a bias for the input, each dilation and the output."""

    dilations: tuple[int, ...]
    weights: list[Float32s]
    centre: Float32s
    scale: Float32s

    def predict(self, features: Features) -> Floats:
        """Return one value for each row of ``features``, which are consecutive in time."""
        return self._run_layers(features)[0].astype(np.float64)

    def compute_gradients(self, features: Features, target: Floats) -> list[Features]:
        """Return the gradient of half the mean squared error. A NaN target has no error."""
        output, inputs, gates = self._run_layers(features)
        error = np.nan_to_num(output - target).astype(np.float32)[:, None] / len(output)
        gradients: list[Features] = [error.sum(axis=0), inputs.pop().T @ error]
        error = error @ self.weights[-2].T
        for dilation, matrix in zip(self.dilations[::-1], self.weights[-4:1:-2], strict=True):
            gated = error * gates.pop()
            gradients += [gated.sum(axis=0), inputs.pop().T @ gated]
            before, here, after = np.split(gated @ matrix.T, 3, axis=1)
            error += here
            error[:-dilation] += before[dilation:]
            error[dilation:] += after[:-dilation]
        return [*gradients, error.sum(axis=0), inputs.pop().T @ error][::-1]

    def _run_layers(self, features: Features) -> tuple[Float32s, list[Float32s], list[Float32s]]:
        """Return the output, each layer's input, and which units of each convolution are active."""
        standard = (features.astype(np.float32) - self.centre) * self.scale
        standard[np.isnan(standard)] = 0.0
        inputs, gates = [standard.clip(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS)], []
        state = inputs[0] @ self.weights[0] + self.weights[1]
        layers = zip(self.dilations, self.weights[2:-2:2], self.weights[3:-2:2], strict=True)
        for dilation, matrix, bias in layers:
            taps = np.zeros((len(state), 3, state.shape[1]), np.float32)
            taps[dilation:, 0], taps[:, 1] = state[:-dilation], state
            taps[:-dilation, 2] = state[dilation:]
            inputs.append(taps.reshape(len(state), -1))
            change = inputs[-1] @ matrix + bias
            gates.append(change > 0)
            state += change * gates[-1]
        return (state @ self.weights[-2] + self.weights[-1])[:, 0], [*inputs, state], gates


@dataclass(frozen=True)
class ConvolutionalNetwork:
    """Each update reads ``segment_count`` random spans of ``segment_rows`` rows.

    The learning ``rate`` rises over the first twentieth of the updates, and then falls to 0.
    """

    dilations: tuple[int, ...] = (1, 2, 4, 8, 16, 1)
    width: int = 32
    rate: float = 3e-3
    weight_decay: float = 0.3
    segment_count: int = 4
    segment_rows: int = 168

    def fit(self, features: Features, target: Floats, epochs: float) -> ConvolutionalModel:
        """Fit ``target``, which is NaN where unknown, in about ``epochs`` passes over the rows."""
        rng = np.random.default_rng(0)
        model = self.initialise_model(features, float(np.nanmean(target)), rng)
        means, squares = ([np.zeros_like(item) for item in model.weights] for _ in range(2))
        span = np.arange(min(self.segment_rows, len(target)))
        update_count = round(epochs * len(target) / (self.segment_count * len(span)))
        for update in range(1, update_count + 1):
            starts = rng.integers(len(target) - len(span) + 1, size=(self.segment_count, 1))
            rows = np.ravel(starts + span)
            gradients = model.compute_gradients(features[rows], target[rows])
            rate = self.rate * min(20 * update / update_count, 1 - update / update_count)
            step = rate * (1 - 0.99**update) ** 0.5 / (1 - 0.9**update)
            for weight, gradient, mean, square in zip(
                model.weights, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                weight *= 1 - rate * self.weight_decay * (weight.ndim - 1)
                weight -= step * mean / (np.sqrt(square) + 1e-8)
        return model

    def initialise_model(
        self, features: Features, mean: float, rng: np.random.Generator
    ) -> ConvolutionalModel:
        """Return an untrained model that standardises ``features`` and predicts about ``mean``."""
        shapes = [(features.shape[1], self.width)]
        shapes += [(3 * self.width, self.width)] * len(self.dilations) + [(self.width, 1)]
        weights = []
        for shape in shapes:
            weights += [rng.normal(0, 0.4 / shape[0] ** 0.5, shape), np.zeros(shape[1])]
        weights[-1] += mean
        sample = np.ma.masked_invalid(features[:: 1 + 2 * (len(features) // 40_000)], copy=False)
        centre, spread = sample.mean(axis=0, dtype=float).filled(0), sample.std(axis=0).filled(0)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-4 * abs(centre))
        return ConvolutionalModel(
            self.dilations,
            [item.astype(np.float32) for item in weights],
            centre.astype(np.float32),
            scale.astype(np.float32),
        )
