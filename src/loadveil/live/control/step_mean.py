"""The mean of the samples within one step of the planner."""

from loadveil.live.control.sensor_validation import Sample


class StepMean:
    def __init__(self, start_s: int, first: Sample) -> None:
        self.start_s, self.seconds, self._first = start_s, 0, first
        self.first_solar_w = first.solar_w or 0.0
        self._net_ws = self._solar_ws = self._pass_through_ws = self._dump_ws = 0.0

    def add_sample(self, sample: Sample, seconds: int) -> None:
        self.seconds += seconds
        self._net_ws += sample.net_w * seconds
        self._solar_ws += (sample.solar_w or 0.0) * seconds
        self._pass_through_ws += sample.pass_through_w * seconds
        self._dump_ws += sample.dump_w * seconds

    def compute_mean(self) -> Sample:
        """Return the first sample with the step's mean powers."""
        return self._first._replace(
            net_w=self._net_ws / self.seconds,
            solar_w=self._solar_ws / self.seconds,
            pass_through_w=self._pass_through_ws / self.seconds,
            dump_w=self._dump_ws / self.seconds,
        )
