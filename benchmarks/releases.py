"""The four release methods side by side: what each keeps, and what attacks still recover."""

from harness import DATA, print_table

from loadveil.evaluation.labelled import attack_appliances, score_trained_occupancy
from loadveil.evaluation.leaks import Leaks
from loadveil.formats.reading import read
from loadveil.releases.methods import release

METHODS = {
    "`noise`, 5%": ("noise", {}),
    "`obfuscate`, 5%": ("obfuscate", {}),
    "`hybrid-gan`, 5%": ("hybrid-gan", {}),
    "`decoy --keep daily`": ("decoy", {"keep": "daily"}),
    "`decoy --keep profile`": ("decoy", {"keep": "profile"}),
    "`decoy --keep bill`": ("decoy", {"keep": "bill"}),
}


def generate_rows():
    home = read(DATA / "homes" / "refit_house20.parquet").resample(60)
    lived_in = read(DATA / "homes" / "eco_house2_15min.parquet")
    leaks = Leaks(home)
    for label, (method, settings) in METHODS.items():
        result, other = (
            release(item, method, tariff="srp-2016", seed=1, **settings)
            for item in (home, lived_in)
        )
        findings = (
            attack_appliances(home, result.meter)[0],
            score_trained_occupancy(lived_in, other.meter),
            leaks.timing(result.meter),
            leaks.daily(result.meter),
        )
        errors = result.fidelity.bill_error, result.fidelity.profile_error
        yield (
            label,
            *(f"{abs(error):.2%}" for error in errors),
            *(f"{item.protected:.2f}" for item in findings),
        )
    yield "The raw readings", "0", "0", *(f"{item.raw:.2f}" for item in findings)
    yield "No meter at all", "", "", *(f"{item.without_meter.value:z.2f}" for item in findings)


if __name__ == "__main__":
    headers = "Bill error", "Profile error", "Appliances", "Occupancy", "Timing leak", "Daily leak"
    print_table(["Release", *headers], generate_rows())
