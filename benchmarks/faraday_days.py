"""Train OpenSynth's Faraday on real days, and sample days: faraday_days.py IN.npz OUT.npz

population.py runs this with the Python of an environment that has opensynth-energy 1.0.0. The
autoencoder's settings and the batch size are those of Faraday's tutorial, which trains for 2,500
batches. Faraday's differential privacy is off.
"""

import sys
import time

import numpy as np
import pytorch_lightning as lightning
import torch
from opensynth.models.faraday.model import FaradayModel
from opensynth.models.faraday.vae_model import FaradayVAE

EPOCH_COUNT, BATCH_SIZE, COMPONENT_COUNT = 50, 200, 50
REGULARISATIONS = 1e-4, 1e-3, 1e-2, 1e-1
LABELS = "month", "dayofweek"


class DayModule(lightning.LightningDataModule):
    """Serves the days in batches, which are shuffled anew for each epoch."""

    def __init__(self, days, batch_size):
        super().__init__()
        self.days, self.batch_size = days, batch_size

    def train_dataloader(self):
        indices = range(len(self.days["kwh"]))
        return torch.utils.data.DataLoader(
            indices, self.batch_size, shuffle=True, collate_fn=self.build_batch
        )

    def build_batch(self, rows):
        features = {name: self.days[name][rows] for name in LABELS}
        return {"kwh": self.days["kwh"][rows], "features": features}


def fit_mixture(vae, days):
    """Return the model with the least ``covariance_reg`` that fits, and that fit's CPU seconds."""
    for regularisation in REGULARISATIONS:
        model = FaradayModel(
            vae, COMPONENT_COUNT, tol=1e-2, max_epochs=100, covariance_reg=regularisation
        )
        started_s = time.process_time()
        try:
            model.train_gmm(DayModule(days, len(days["kwh"])))
            model.sample_gmm(100 * COMPONENT_COUNT)
        except ValueError as error:
            print(f"covariance_reg={regularisation} failed: {str(error)[:100]}")
        else:
            return model, time.process_time() - started_s
    sys.exit(f"no covariance_reg of {REGULARISATIONS} gave a mixture")


def main(source, output):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # denormal responsibilities slow the mixture's fit
    lightning.seed_everything(0)
    saved = np.load(source)
    watts, started_s = saved["watts"], time.process_time()
    days = {name: torch.tensor(saved[name]) for name in LABELS}
    days["kwh"] = torch.tensor((watts - watts.mean()) / watts.std()).float()
    vae = FaradayVAE(class_dim=2, latent_dim=16, input_dim=watts.shape[1], mse_weight=3)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=EPOCH_COUNT, accelerator="cpu", **options)
    trainer.fit(vae, DayModule(days, BATCH_SIZE))
    training_s = time.process_time() - started_s
    with torch.no_grad():
        model, mixture_s = fit_mixture(vae, days)
        started_s = time.process_time()
        samples = model.sample_gmm(int(saved["sample_count"]))
    cpu_s = training_s, mixture_s, time.process_time() - started_s
    print(f"covariance_reg={model.covariance_reg}; CPU seconds to train, fit and sample: {cpu_s}")
    np.savez(
        output,
        watts=(samples["kwh"].detach().numpy() * watts.std() + watts.mean()).clip(0),
        cpu_s=sum(cpu_s),
        **{name: values.detach().numpy().ravel() for name, values in samples["features"].items()},
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
