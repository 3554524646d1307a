"""The words that meter files use for units, directions and times, in the usual languages.

Every pattern is matched against ``normalise_words``, so case, accents and punctuation never matter.
"""

import functools
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """``scale`` turns a value into watts or, for energy, into joules."""

    name: str
    scale: float
    is_energy: bool


WATT, KILOWATT = Unit("W", 1.0, False), Unit("kW", 1e3, False)
WATT_HOUR, KILOWATT_HOUR = Unit("Wh", 3.6e3, True), Unit("kWh", 3.6e6, True)
HOUSEHOLD_UNITS = (KILOWATT_HOUR, WATT_HOUR, KILOWATT, WATT)
UNITS = {
    **dict.fromkeys(("w", "watt", "watts", "вт"), WATT),
    **dict.fromkeys(("kw", "kwatts", "kilowatt", "kilowatts", "квт"), KILOWATT),
    **dict.fromkeys(("wh", "whs", "втч"), WATT_HOUR),
    **dict.fromkeys(("kwh", "kwhs", "kwhr", "квтч"), KILOWATT_HOUR),
    "mwh": Unit("MWh", 3.6e9, True),
}

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[$£€¥]|\b(p|c|ct|cents?|pence|[oø]re|kr|g|kg) ?(/|per ) ?[km] ?wh", " price "),
        (r"wh ?/ ?h\b", "w"),
        # OBIS codes. In Austria's, G.02 and G.03 are shares of an energy community's generation.
        (r"(?<![\d.])2\.9\.0 g\.0[23]\b", " self "),
        (r"(?<![\d.])1[._](?:[5789]|29)[._]0\b", " import total "),
        (r"(?<![\d.])2[._](?:[5789]|29)[._]0\b", " export total "),
        (r"(?<![\d.])1[._](?:8|9|29)[._](\d)\b", r" import t\1 "),
        (r"(?<![\d.])2[._](?:8|9|29)[._](\d)\b", r" export t\1 "),
        (r"(?<![\d.])[3-8][._](?:8|9|29)[._]\d\b", " reactive "),
        (r"\b[ap] ?\+|\+a\b", " import "),
        (r"\b[ap] ?-(?! ?\w)|(?<!\w)-a\b", " export "),
        (r"(^|#)e([1-4])(?= |$)", r" import t\2 "),
        (r"(^|#)b([1-4])(?= |$)", r" export t\2 "),
        (r"[\W_]+", " "),
        (r"\b([km]) (wh?s?|watts)\b", r"\1\2"),
        (r"\bkilo watt", "kilowatt"),
        (r"\b(kilowatt|kw) ?(h|hours?|stunden?)\b|\bквт ч\b", "kwh"),
        (r"\b(watt ?hours?|wattstunden?|w h)\b", "wh"),
        (r"(?<=[a-z]{3})(kwh)\b", r" \1"),
    )
]


def fold_text(text: str) -> str:
    """Return ``text`` in lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@functools.lru_cache(maxsize=4096)
def normalise_words(text: str) -> str:
    """Lower-case words without accents or punctuation, one space apart."""
    text = re.sub(r"(?<=[a-z]{2})(?<![a-z]k)(?=[A-Z])", " ", text[:300])
    text = fold_text(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _compile_terms(stems: str) -> re.Pattern[str]:
    """Whole words from a list; ``*`` stands for any letters and ``_`` for a space."""
    choices = "|".join(stems.split()).replace("*", r"\w*").replace("_", " ")
    return re.compile(rf"\b(?:{choices})\b")


EXPORT = _compile_terms(
    "export* *einspeis* eingespeist* ins_netz ruckliefer* uberschuss* excess salg sald vendut* "
    "pretok feed_?in fed_in (in)?to_(the_)?(grid|utility) grid_feed received returned "
    "sold inject* injec* inyec* terug* vertid* excedent* immess* immission* oddan* dodavka "
    "return surplus inmatning innmating myynti back_?feed reverse outflow sell out(?=$|_k?w)"
)
FEED_IN = _compile_terms("*einspeis* feed_?in inject* teruglever* immess*")
"""The words for export that cannot mean a data export."""
IMPORT = _compile_terms(
    "import* grid from_(the_)?grid delivered purchased bought *bezug* bezogen* offtake afname "
    "levering geleverd* soutir* prelev* preliev* pobran* pobor odber uttag osto inflow buy "
    "from_(the_)?utility kjøp kopt acquist* netz reseau rete"
)
GENERATION = _compile_terms(
    "solar* pv photovolta* gen generat* generac* produc* produk* produz* *erzeugung opwek* "
    "tuotanto yield"
)
USE = _compile_terms(
    "consum* consom* conso *usage use used load aggregate house household home *verbrauch* "
    "*verbruik* forbruk* forbrug* forbrukning* kulutus zuzycie spotreba fogyasztas poraba "
    "tarbimine потреблен*"
)
MAINS = _compile_terms("mains")
NET = _compile_terms("net netto saldo")
TOTAL = _compile_terms("total* totaal gesamt* sum summe overall whole")
AMOUNT = _compile_terms(
    "value* valeur valor* wert* messwert waarde varde verdi vaerdi arvo wartosc hodnota energ* "
    "power puissance *leistung potencia potenza vermogen effekt moc volum* quantity *menge "
    "maara mængde amount demand state "
    "reading* read electric* elec strom stroom active activa ativa attiva"
)
COUNTER = _compile_terms(
    "cumul* kumul* acumul* accumul* counter odometer lifetime index *stand meterstand* "
    "meter_read* register_read*"
)
BILLED = _compile_terms(
    "billed billing billable chargeable invoiced settled adjusted normali[sz]ed residual remaining "
    "rest*bezug restverbrauch *abgerechnet* verrechn* abrechn* factur* fattur* gefactureerd* "
    "gesaldeerd* loss* verlust* community shared *gemeinschaft* eeg"
)
"""Values that are derived from the metered ones, such as what is left after a community's share."""
BATTERY = _compile_terms("batter* powerwall*")
ANY_UNIT = _compile_terms("[km]?wh? k?varh? k?vah? m3 therms?")
OTHER_QUANTITY = _compile_terms(
    "cost* price* *preis* *kosten prix cout montant prijs precio coste importe prezzo pris credit "
    "charge charges eur gbp usd aud react* reatt* reativ* blind* k?varh? k?vah? apparent gas gaz "
    "therms? ccf m3 gallons? co2 carbon emission* max maxim* minim* (?<![0-9]_)min forecast "
    "batter* powerwall* soc stored autocons* self eigenverbrauch eigendeckung ideell* "
    "volt* temperature humidity factor frequency capacity contract* limit rated souscrite"
)
NOT_A_READING = _compile_terms(
    "current amps? amperes? intensity temp water rate tariff status quality flag issues? "
    "id index unnamed year month day weekday week hour minute"
)
IDENTIFIER = _compile_terms("id number no nr *nummer code")
REGISTER = _compile_terms(
    "[tl]_?[1-4] (tarif+|tarief|rate|phase|fase|register)_?[1-4abc] (?<=mains_)[1-3abc] day night "
    "(?<=delivered_)[12] (?<=returned_)[12] (?<=energy_)[abc]$ (?<=power_)[abc]$ f[1-3] "
    "dag nacht (super_?)?(off_?|on_?|mid_?|part(ial)?_?)?peak shoulder ht nt hp hc dal piek "
    "(normaal|normal|laag|high|low)(_?tari[ef]f)? (?<=electricity_)[12] "
    "(hoch|nieder|dal|piek)tarie?f heures?_(pleine|creuse)s? punta llano valle ponta cheias vazio "
    "controlled(_?load)?(_?[1-3])?"
)
CONTROLLED = _compile_terms("controlled(load)?")
"""A circuit, such as a water heater's, that is metered apart from the general use."""
ROUTES = {
    "mains": _compile_terms("^grid_to"),
    "export": _compile_terms("^(pv|solar|batter*|genset)_to_grid"),
    "generation": _compile_terms("^(pv|solar)_to"),
}
"""An inverter may split each flow by where it went, as in ``Grid to battery``."""
METER = _compile_terms(
    "meter meter_(serial_)?(id|no|number) serial(_number)? mpan mprn nmi cups esiid ean(_code)? "
    "prm pod icp lclid id (customer|account|house|household|home|site|device)(_id|_number)? "
    "zahler(nummer)? zahlpunkt* metering_?point(_id)? dataid"
)
_SENSOR = "entity(_id)? sensor(_id|_name)? statistic_id"
SENSOR = _compile_terms(f"{_SENSOR} device(_id|_name)? circuit(_name)?")
SERIES = _compile_terms(f"{_SENSOR} channel register direction obis(_?code)?")
QUALITY = _compile_terms("estimated* estimado metodo* qualit* status *status notes? type")
ESTIMATED = _compile_terms("estim* geschat geschatzt ersatzwert substitut* ^es?t?$")
MISSING = _compile_terms(
    "missing no_(data|read*) null unavailable fehlt fehlend* keine?_(daten|wert*) manquant* "
    "ontbre* geen_gegevens mancant* sin_datos"
)

TIME = _compile_terms(
    "time* *time date* *datum data fecha dato *zeit* tijd* horodat* unix* epoch* ts utc start* "
    "end last_changed day index_level_0 ora hora heure"
)
END = _compile_terms(
    "end ends ending endtime enddate until to till til bis ende fin fine fim tot eind* hasta "
    "slut* slutt stop do"
)
START = _compile_terms("start* begin* from von van debut desde inicio inizio fra fran od")
METADATA = _compile_terms(
    "revis* creat* updat* modif* publish* download* exported billing intraday"
)
DURATION = _compile_terms("duration dauer duree duur interval_length length")
ORDINAL = _compile_terms(
    "hour hr he hora ora heure stunde uur godzina hodina timme time period* interval slot"
)
CALENDAR = [
    _compile_terms("year jahr annee jaar ano anno"),
    _compile_terms("month monat mois maand mes mese"),
    _compile_terms("day tag jour dag dia giorno"),
]
MINUTE = _compile_terms("minute min minuto minuut")

_MONTHS = (
    "jan* ene* gen* sty*",
    "feb* fev* lut*",
    "mar* mrt maa* mrz",
    "apr* avr* abr* kwi*",
    "may* mai* mei mag* maj*",
    "jun* juin giu* cze*",
    "jul* juil* lug* lip*",
    "aug* aou* ago* sie*",
    "sep* set* wrz*",
    "oct* okt* ott* out* paz*",
    "nov* lis*",
    "dec* dez* dic* des* gru*",
)
MONTHS = [_compile_terms(month) for month in _MONTHS]

_KNOWN = (EXPORT, IMPORT, GENERATION, USE, MAINS, NET, TOTAL, AMOUNT, COUNTER)


def find_unit(text: str) -> Unit | None:
    """The first unit of power or energy that ``text`` names."""
    return next((UNITS[word] for word in normalise_words(text).split() if word in UNITS), None)


def strip_unit(text: str) -> str:
    """The words of ``text`` without its unit."""
    return " ".join(word for word in normalise_words(text).split() if word not in UNITS)


def find_known_words(text: str) -> list[str]:
    """The words of ``text`` that are metering terms, and so name no person, place or meter."""
    return [
        word
        for word in normalise_words(text).split()
        if word.isalpha() and any(pattern.fullmatch(word) for pattern in _KNOWN)
    ]
