"""REDD and UK-DALE: ``channel_N.dat`` files of ``epoch watts``, named by labels.dat."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from loadveil.formats.readers.channels import Block, Channel, Part, ReadContext
from loadveil.formats.sources import Source
from loadveil.formats.tables.loading import load_text_table
from loadveil.formats.tables.numbers import parse_numbers
from loadveil.formats.tables.vocabulary import WATT, normalise_words
from loadveil.trace import RESERVED_NAMES

_CHANNEL = re.compile(r"channel_(\d+)\.dat")


def read_house(sources: list[Source], context: ReadContext) -> Part:
    """The channels labelled mains or aggregate are added; UK-DALE's mains.dat replaces them."""
    files = {source.base_name: source for source in sources}
    if len(files) < len(sources):
        raise context.make_error("it holds several houses: give one house's directory")
    channels = {int(found[1]): files[name] for name in files if (found := _CHANNEL.fullmatch(name))}
    if "labels.dat" in files:
        text = files["labels.dat"].text
        labels = {
            int(number): normalise_words(name)
            for number, name in re.findall(r"(?m)^\s*(\d+)\s+(.+)", text)
        }
    elif len(channels) > 1:
        raise context.make_error("its channels have no names: put labels.dat beside them")
    else:
        labels = dict.fromkeys(channels, "mains")
    label_counts = Counter(labels.values())
    blocks = [_read_channel(files["mains.dat"], "", context)] if "mains.dat" in files else []
    for number, source in sorted(channels.items()):
        label = labels.get(number, "channel")
        if label not in ("mains", "aggregate"):
            is_unique = label_counts[label] == 1 and label not in RESERVED_NAMES
            blocks.append(
                _read_channel(
                    source, (label if is_unique else f"{label} {number}").replace(" ", "_"), context
                )
            )
        elif "mains.dat" not in files:
            blocks.append(_read_channel(source, "", context))
    return Part(context, "REDD or UK-DALE channels", blocks, context.options.tz)


def _read_channel(source: Source, appliance: str, context: ReadContext) -> Block:
    context = replace(context, name=source.name)
    table = load_text_table(replace(source), context)  # a copy, so that its text is not kept
    if len(table.columns) < 2:
        raise context.make_error("each line must hold a time and watts")
    time_s, watts = (parse_numbers(cells, table.lines, context)[0] for cells in table.columns[:2])
    has_time = np.abs(time_s) < 1e12
    time_s, watts = time_s[has_time], watts[has_time]
    channel = Channel("appliance" if appliance else "mains", watts, WATT, name=appliance)
    return Block(
        np.floor(time_s + 0.5).astype(np.int64), [channel], is_rounded=True, is_sampled=True
    )
